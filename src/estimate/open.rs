//! From a body to a [`Request`], by way of the table of prefixes.

use super::Request;
use crate::count::text::{self, memo};
use crate::count::{Method, Section};
use crate::error::{Error, Result};
use crate::input::{Json, Skip, Text, Value};
use crate::models::{self, MAX_NAME};
use crate::prefixes::{Bills, HISTORY_KEYS, History, JsonList, Lookup, Search, TOOLS_KEY, Tools};
use crate::shapes::{Api, Detection};

/// A shorter body is read about as quickly as it could be looked up.
const SHORTEST_JSON: usize = 8 << 10;

/// How to read a request.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub model: Option<Text<'a>>,
    pub api: Option<Api>,
    pub method: Method,
    pub bills: Option<&'a Bills>,
}

impl Options<'_> {
    /// Shows `work` the request in `body`, which has nothing left out.
    #[inline(always)]
    pub fn read<R>(&self, body: Value, work: &impl Fn(&Request) -> Result<R>) -> Result<R> {
        let _scope = self.memo_scope();
        work(&Request::new(body, self.model, self.api, self.bills)?)
    }

    #[inline]
    fn memo_scope(&self) -> Option<text::Scope> {
        self.bills.map(|bills| text::Scope::enter(bills.id()))
    }

    /// As [`Options::read`], for JSON. If its history is known, `work` is shown the request
    /// abridged, and again whole if that fails.
    #[inline]
    pub fn read_json<R>(&self, bytes: &[u8], work: &impl Fn(&Request) -> Result<R>) -> Result<R> {
        if bytes.len() < SHORTEST_JSON || !self.can_resume() {
            return self.read(Json::parse(bytes)?.tree().root(), work);
        }
        self.read_long_json(bytes, work)
    }

    /// As [`Options::read_json`], but only if a known history leaves at most `most_new` bytes to
    /// read. Otherwise it fails, in about the time that it takes to hash `bytes`.
    pub fn read_known_json<R>(
        &self,
        bytes: &[u8],
        most_new: usize,
        work: &impl Fn(&Request) -> Result<R>,
    ) -> Result<R> {
        let (mut search, least_known) = (Search::new(), bytes.len().saturating_sub(most_new));
        let json =
            Json::parse_skipping(bytes, &mut skipper(self.scope(), least_known, &mut search))?;
        if search.history.known_hash().is_none() || !self.can_resume() {
            return Err(Error::abridged());
        }
        self.read_searched(json.tree().root(), bytes.len(), &mut search, work)
    }

    fn read_long_json<R>(&self, bytes: &[u8], work: &impl Fn(&Request) -> Result<R>) -> Result<R> {
        let (scope, mut search) = (self.scope(), Search::new());
        let json = Json::parse_skipping(bytes, &mut skipper(scope, 0, &mut search));
        let read = |json: Result<Json>, search: &mut Search| {
            self.read_searched(json?.tree().root(), bytes.len(), search, work)
        };
        match read(json, &mut search) {
            Err(error) if search.abridges() && !error.is_foreign() => {
                search.start_again();
                read(Json::parse(bytes), &mut search)
            }
            read => read,
        }
    }

    /// The plain formulas keep no state to resume from.
    pub fn can_resume(&self) -> bool {
        !matches!(self.method, Method::Wire | Method::Chars)
    }

    /// A hash of everything besides the body that a checkpoint depends on. Each holder has a scope
    /// of its own, so that not even the time of a call shows what another has sent.
    pub fn scope(&self) -> u64 {
        let name = self.model.map(|name| name.head(MAX_NAME + 1));
        let parts = [
            self.bills.map_or(0, Bills::id),
            models::generation(),
            self.api
                .map_or(0, |api| memo::hash(api.name().as_bytes()) as u64),
            name.map_or(0, |name| memo::hash(&name) as u64),
        ];
        memo::hash(parts.map(u64::to_le_bytes).as_flattened()) as u64
    }

    /// As [`Options::read`], for a body from which the prefix that `search` found has been left
    /// out. The body has about `size` bytes. This saves a checkpoint for the next request.
    pub fn read_searched<R>(
        &self,
        body: Value,
        size: usize,
        search: &mut Search,
        work: &impl Fn(&Request) -> Result<R>,
    ) -> Result<R> {
        let Some(history) = search.history(body)? else {
            return self.read(body, work);
        };
        let api = match &history.known {
            Some(known)
                if known
                    .detection
                    .is_some_and(|it| it.api(history.list) != known.api) =>
            {
                return Err(Error::abridged());
            }
            Some(known) => Some(known.api),
            None => self.api,
        };
        let mut request = Request::new(body, self.model, api, self.bills)?;
        request.history = Some(&history);
        let _scope = self.memo_scope();
        let answer = work(&request)?;
        self.leave_checkpoint(&request, &history, size, search);
        Ok(answer)
    }

    fn leave_checkpoint(
        &self,
        request: &Request,
        history: &History,
        size: usize,
        search: &mut Search,
    ) -> Option<()> {
        let end = history.next?.before;
        let size = size.saturating_add(search.hashed_bytes);
        if search.given_end.is_none() && !self.is_worth_hashing(request, history, size) {
            return None;
        }
        // A method that this call did not need may be needed by the next.
        for count in history.known.iter().flat_map(|known| &known.counts) {
            if !(history.saved.borrow().iter()).any(|saved| saved.method == count.method) {
                request.count(count.method).ok()?;
            }
        }
        let detection = match &history.known {
            Some(known) => known.detection,
            None if self.api.is_some() => None,
            None => Some(Detection::of_history(history.list, &request.spec.hints)?),
        };
        let detection = detection.map(|detection| detection.after(history.list, end));
        (!request.body.has_shadowed()).then(|| search.keep(history, request.api, detection))
    }

    /// A count reads only the headers of files, so a request that is mostly files is quicker to
    /// count than to hash. That does not hold for JSON, which must be scanned in any case, or for a
    /// guarded request, whose files are hashed to find its bills.
    fn is_worth_hashing(&self, request: &Request, history: &History, size: usize) -> bool {
        const MOST_BYTES_A_TOKEN: u64 = 32;
        let saved = history.saved.borrow();
        saved.first().is_some_and(|count| {
            let totals = request.totals_at(count);
            let media = totals.breakdown[Section::Media];
            media == 0
                || self.bills.is_some()
                || request.body.is_json()
                || size as u64 <= MOST_BYTES_A_TOKEN * (totals.tokens() - media)
        })
    }
}

/// Tells the parser which items of the body's lists are known, and notes that in `search`. It stops
/// the parser at a history of which fewer than `least_known` bytes are known.
fn skipper(
    scope: u64,
    least_known: usize,
    search: &mut Search,
) -> impl FnMut(Option<&[u8]>, &[u8]) -> Result<Option<Skip>> {
    let (mut has_history, mut has_tools) = (false, false);
    move |key, json| {
        let is_history = key.is_none_or(|key| HISTORY_KEYS.map(str::as_bytes).contains(&key));
        if is_history && !std::mem::replace(&mut has_history, true) {
            let skip = search.history.search(scope, &mut JsonList(json))?;
            return match skip {
                None if search.abridges() => Err(Error::abridged()),
                _ if skip.as_ref().map_or(0, |skip| skip.length) < least_known => {
                    Err(Error::abridged())
                }
                _ => Ok(skip),
            };
        }
        if key != Some(TOOLS_KEY.as_bytes()) || std::mem::replace(&mut has_tools, true) {
            return Ok(None);
        }
        let mut lookup = Box::new(Lookup::new());
        let skip = lookup.search(scope, &mut JsonList(json))?;
        let is_needed = has_history && !search.abridges();
        search.tools = match lookup.known_hash() {
            Some(_) if is_needed => return Ok(None),
            Some(hash) => Tools::Skipped(hash),
            None => Tools::Unknown(lookup),
        };
        Ok(skip)
    }
}
