//! What a call is charged when the provider's figures are missing or incomplete.

use super::learnt::Pace;
use super::prices::Rate;
use super::reply::{Scanner, Tokens, Usage};

/// The output tokens a second of a model that this holder has not timed yet: a round figure
/// between the large hosted models and the small ones.
const USUAL_PACE: f64 = 80.0;
/// No model has begun to write this soon after a call is sent.
const LATENCY: f64 = 0.25;
/// People say about 150 words a minute, which is 200 tokens.
const SPOKEN_MILLIS_PER_TOKEN: u64 = 300;

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A successful response was read to its end.
    Complete,
    /// The caller hung up, timed out or was cancelled. The provider bills such a call all the same.
    CutShort,
    /// It ended in an error, which is free unless the model had begun.
    Failed,
    /// The caller left its `with` block, having fed as much as it chose to.
    Left,
    /// Its reply only repeats the bills of other calls, which have been charged.
    PaidElsewhere,
}

/// How long a call took, in seconds from when it was sent.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// How long the model has worked, as far as is known.
    pub worked: f64,
    /// For a reply that was seen to its end, the wait for its first output. A model reasons before
    /// it answers, so only that wait can hide any output.
    pub before_output: Option<f64>,
}

/// What is known of a call apart from its reply.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    /// The request's estimate, with the part that the cache is expected to serve or take.
    pub input: Tokens,
    /// The output to charge when the reply is known to be out of sight.
    pub unseen_output: u64,
    /// The output to charge until the bill of a background response arrives.
    pub awaited_output: u64,
    /// The most that all the replies can be.
    pub most_output: u64,
    pub replies: u64,
    pub streams: bool,
    pub timing: Timing,
    pub pace: Option<Pace>,
}

impl Expected {
    /// What the model will have written in the time spent, of which the reply showed `shown`.
    fn written(&self, shown: u64) -> u64 {
        let all = self.written_in(self.timing.worked);
        let hidden = self.timing.before_output.map(|wait| self.written_in(wait));
        hidden.map_or(all, |hidden| all.min(shown.saturating_add(hidden)))
    }

    fn written_in(&self, seconds: f64) -> u64 {
        // A model that does not reason streams all that it writes, so its own pace adds nothing.
        let timed = self.pace.filter(|pace| pace.reasons || !self.streams);
        let pace = timed.map_or(USUAL_PACE, |pace| pace.tokens_a_second);
        let each = ((seconds - LATENCY) * pace) as u64;
        each.saturating_mul(self.replies).min(self.most_output)
    }
}

/// What a model that has not been timed will have written in `seconds`.
pub fn usually_written(seconds: f64) -> u64 {
    ((seconds - LATENCY) * USUAL_PACE) as u64
}

/// The usage to charge for a reply with no final figures; `None` if the provider did no work.
pub fn estimated(reply: &Scanner, outcome: Outcome, expected: &Expected) -> Option<Usage> {
    let reported = reply.usage();
    let failed = outcome == Outcome::Failed;
    let mut shown = reply.unbilled_output().unwrap_or(0);
    if reported.is_none() && !failed {
        shown = shown.max(reply.unknown_output().min(expected.most_output));
    }
    // A count that is a little over the cap is the count's own error. One that is far over shows
    // that the server ignored the cap.
    let cap = expected.most_output;
    if shown <= cap.saturating_add(cap / 4) {
        shown = shown.min(cap);
    }
    let is_hidden = outcome == Outcome::Complete && reported.is_none() && shown == 0;
    let mut usage = reported.unwrap_or_default();
    let is_idle =
        !reply.unreadable() && shown == 0 && usage.tokens.input + usage.tokens.output == 0;
    if is_idle && (reply.error() || (failed && !reply.started())) {
        return None;
    }

    // Output that cannot be seen must not be free.
    let unseen = if reply.background() && usage.tokens.output == 0 {
        expected.awaited_output
    } else if is_hidden || reply.unreadable() {
        expected.unseen_output
    } else {
        0
    };
    if usage.tokens.input == 0 {
        usage.tokens.input = expected.input.input;
        usage.tokens.cached = expected.input.cached;
        usage.tokens.cache_write = expected.input.cache_write;
        usage.tokens.long_cache_write = expected.input.long_cache_write;
    }
    let guessed = unseen.max(expected.written(shown));
    usage.tokens.output = usage.tokens.output.max(shown).max(guessed);
    usage.estimated = true;
    Some(usage)
}

/// The same, for a model that bills by `piece`. The provider bills a whole image or recording even
/// if the caller does not wait for it.
pub fn estimated_pieces(
    reply: &Scanner,
    outcome: Outcome,
    expected: &Expected,
    piece: Rate,
) -> Option<Usage> {
    let mut usage = estimated(reply, outcome, expected)?;
    let written = std::mem::take(&mut usage.tokens.output);
    match piece {
        Rate::AudioSecond => usage.audio_millis = written.max(1) * SPOKEN_MILLIS_PER_TOKEN,
        Rate::Page => usage.pages = 1,
        Rate::SearchUnit => usage.search_units = 1,
        _ => {
            // The length of an image's encoding says nothing of its tokens.
            let reported = reply.usage().map_or(0, |usage| usage.tokens.output);
            let image = reported
                .max(expected.written(0))
                .max(expected.unseen_output);
            (usage.tokens.output, usage.tokens.output_image) = (image, image);
        }
    }
    Some(usage)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "data: {\"choices\": [{\"delta\": {\"content\": \"One two three.\"}}]}\n\n";

    fn charged(reply: &str, outcome: Outcome, worked: f64, pace: Option<Pace>) -> Option<Tokens> {
        let timing = Timing {
            worked,
            before_output: None,
        };
        timed(reply, outcome, timing, pace)
    }

    fn timed(reply: &str, outcome: Outcome, timing: Timing, pace: Option<Pace>) -> Option<Tokens> {
        let mut scanner = Scanner::default();
        scanner.feed(reply.as_bytes());
        let input = Tokens {
            input: 1000,
            cached: 900,
            ..Tokens::default()
        };
        let expected = Expected {
            input,
            unseen_output: 1024,
            awaited_output: 1024,
            most_output: 30_000,
            replies: 1,
            streams: true,
            timing,
            pace,
        };
        estimated(&scanner, outcome, &expected).map(|usage| usage.tokens)
    }

    #[test]
    fn a_call_cut_short_in_silence_is_charged_for_its_time_and_the_cache() {
        let tokens = charged("", Outcome::CutShort, 250.25, None).unwrap();
        assert_eq!(
            (tokens.input, tokens.cached, tokens.output),
            (1000, 900, 20_000)
        );
    }

    #[test]
    fn time_adds_no_more_than_the_request_allows() {
        assert_eq!(
            charged("", Outcome::CutShort, 1e9, None).unwrap().output,
            30_000
        );
    }

    #[test]
    fn a_timed_pace_counts_only_where_output_can_be_hidden() {
        let output = |reasons| {
            let pace = Pace {
                tokens_a_second: 1000.0,
                reasons,
            };
            charged(TEXT, Outcome::CutShort, 10.25, Some(pace))
                .unwrap()
                .output
        };
        assert_eq!((output(true), output(false)), (10_000, 800));
    }

    #[test]
    fn a_reply_that_was_seen_to_its_end_is_charged_its_text_and_the_wait_before_it() {
        let output = |worked, wait| {
            let timing = Timing {
                worked,
                before_output: Some(wait),
            };
            timed(TEXT, Outcome::Complete, timing, None).unwrap().output
        };
        let text = output(0.0, 0.0);
        assert!((3..=5).contains(&text));
        assert_eq!(
            (output(60.25, 0.25), output(60.25, 10.25)),
            (text, text + 800)
        );
        assert_eq!(output(10.25, 10.25), 800);
    }

    #[test]
    fn an_error_before_any_work_is_free_however_late() {
        let error = r#"{"error": {"message": "overloaded"}}"#;
        assert_eq!(charged("", Outcome::Failed, 60.0, None), None);
        assert_eq!(charged(error, Outcome::CutShort, 60.0, None), None);
    }
}
