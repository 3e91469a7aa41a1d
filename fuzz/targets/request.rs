//! Any bytes as a request's JSON. The last two choose the model, the method and the API.
#![no_main]

use std::cell::Cell;
use std::sync::LazyLock;

use tokguard::internal::assessment::{Assessment, Inquiry, Question, Stakes};
use tokguard::internal::learnt::{Learnt, LiveLimits, Served};
use tokguard::internal::{
    Api, Bills, Json, Kind, Method, Number, Options, Request, Result, Steps, Text, Totals, Trimmer,
    Usage, Value, Wishes, compact,
};

/// `None` leaves the model to the body.
const MODELS: [Option<&str>; 8] = [
    Some("gpt-4o"),
    Some("gpt-5"),
    Some("claude-sonnet-4-5"),
    Some("gemini-3-flash"),
    Some("bedrock/amazon.nova-pro-v1:0"),
    Some("mistral-small"),
    Some("qwen3-32b"),
    None,
];

/// Half a megabyte made anew for each input would fragment the heap up to the limit on memory.
static BILLS: LazyLock<Bills> = LazyLock::new(Bills::default);

fn estimate(json: &Json, model: Option<&str>, api: Option<Api>, method: Method) -> Result<Totals> {
    let tree = json.tree();
    let request = Request::new(tree.root(), model.map(Text::from), api, Some(&BILLS))?;
    let totals = request.count(method)?.estimate.totals;
    assert!(totals.tokens() <= totals.upper);
    let (outline, estimate) = request.outline(method)?;
    assert_eq!(outline.shares().iter().sum::<u64>(), totals.tokens());
    for room in [0, totals.upper as i64 * 2 / 3] {
        let wishes = Wishes {
            room,
            limit: room,
            steps: Steps {
                shorten: true,
                clear: true,
                drop: true,
            },
            keep: Default::default(),
            summary: Some("Earlier.".into()),
            makes_room_for_summary: true,
            notes: &Default::default(),
        };
        if let Some(trimmer) = Trimmer::new(&request, &outline, estimate.method, wishes) {
            assert!(trimmer.plan()?.dropped.len() <= outline.messages.len());
        }
    }
    request.check(method, Some(1000), None)?;
    let limits = request.limits(Some(1000));
    let (counted, _) = request.admit(method, limits)?;
    assert!(counted.input_to_hold(limits) <= counted.estimate.totals.upper);
    request.caps()?;
    Ok(totals)
}

/// `value` with the items of each list at its top repeated up to `count`, or only up to 3 for tools.
/// White space makes them long enough to be looked up.
fn write_grown(value: Value, count: usize, is_top: bool, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::Object if is_top => {
            out.push(b'{');
            for (index, member) in value.children().enumerate() {
                out.extend(b",".iter().take(index));
                compact::Output::string(out, member.key());
                out.push(b':');
                let count = if member.keyword() == b"tools" {
                    3
                } else {
                    count
                };
                write_grown(member, count, false, out);
            }
            out.push(b'}');
        }
        Kind::Array if value.span().len() > 1 => {
            out.push(b'[');
            for (index, item) in value.children().cycle().take(count).enumerate() {
                out.extend(b",".iter().take(index));
                compact::write(item, out);
                out.extend([b' '; 1100]);
            }
            out.push(b']');
        }
        _ => compact::write(value, out),
    }
}

/// A history that grows gets the answers of one that was never seen.
fn send_again(body: Value, options: Options) {
    let fingerprint = Cell::new(None);
    let work = |request: &Request| {
        let counted = request.count(options.method)?;
        let caps = (
            counted.output.cap,
            counted.output.choices,
            counted.shortened,
        );
        fingerprint.set(counted.reuse.fingerprint);
        Ok((counted.estimate, caps))
    };
    for count in [8, 8, 9, 11, 10, 12] {
        let mut grown = Vec::new();
        write_grown(body, count, true, &mut grown);
        let Ok(json) = Json::parse(&grown) else {
            return;
        };
        let answers = [
            options.read(json.tree().root(), &work),
            options.read_json(&grown, &work),
        ];
        let [unseen, again] = answers.map(|answer| answer.map_err(|error| error.to_string()));
        assert_eq!(unseen, again);
        if let Some((bills, fingerprint)) = options.bills.zip(fingerprint.take()) {
            bills.record(fingerprint, 100 * count as u64);
        }
    }
}

/// A guard reads a history that grows and shrinks. Its forecasts add up, whatever the bills were.
fn guard(body: Value, options: Options) {
    let learnt = Learnt::default();
    let options = Options {
        bills: Some(&learnt.bills),
        ..options
    };
    let inquiry = Inquiry {
        question: Question::Admission,
        method: options.method,
        learnt: &LiveLimits::default(),
        max_input: None,
        host: None,
        is_text: true,
        overrides_model: options.model.is_some(),
        stakes: Stakes {
            priced: true,
            under_quota: false,
            may_add_cap: true,
        },
    };
    for (count, cached, at) in [(3, 0, 0.0), (6, 5000, 1.0), (5, 0, 2.0), (8, 0, 9000.0)] {
        let mut grown = Vec::new();
        write_grown(body, count, true, &mut grown);
        let assess = |request: &Request| Assessment::of(request, &inquiry);
        let Ok(request) = options.read_json(&grown, &assess) else {
            return;
        };
        let tokens = learnt.forecast(&request, at).tokens;
        assert!(tokens.cached + tokens.cache_write <= tokens.input);
        let mut bill = Usage::default();
        (bill.tokens.input, bill.tokens.cached) = (2000 * count as u64, cached);
        bill.tokens.cache_write = bill.tokens.input - cached;
        let served = Served {
            bill: &bill,
            response_id: Some("1"),
            at,
            trimmed: false,
        };
        learnt.take_bill(&request, &served);
    }
}

/// Such a number is written as `null`, which makes a different request.
fn has_infinity(value: Value) -> bool {
    matches!(value.as_number(), Some(Number::Float(float)) if !float.is_finite())
        || value.children().any(has_infinity)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((body, &[model, api])) = input.split_last_chunk() else {
        return;
    };
    let Ok(json) = Json::parse(body) else { return };
    let method = Method::ALL[usize::from(model / 8 % 5)];
    let (model, api) = (
        MODELS[usize::from(model % 8)],
        Api::ALL.get(usize::from(api % 32)).copied(),
    );
    let bills = (body.len() % 2 == 0).then(Bills::default);
    let options = Options {
        model: model.map(Text::from),
        api,
        method,
        bills: bills.as_ref(),
    };
    guard(json.tree().root(), options);
    send_again(json.tree().root(), options);
    let Ok(totals) = estimate(&json, model, api, method) else {
        return;
    };

    if has_infinity(json.tree().root()) {
        return;
    }
    // Key order, white space and escapes change nothing.
    let mut sorted = Vec::new();
    compact::write_sorted(json.tree().root(), &mut sorted);
    let sorted = Json::parse(&sorted).expect("what is written can be read");
    assert_eq!(estimate(&sorted, model, api, method).ok(), Some(totals));
});
