//! Which URLs a provider charges for, in which API, and for which model.

use super::body::Fields;
use super::other_routes;
use super::path::{self, UrlPath};
use crate::count::ModelSpec;
use crate::input::{Json, Kind, Value, pick};
use crate::shapes::{Api, Dialect, Endpoint};

/// How a gateway can learn what a request to a paid route costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billing {
    /// The request can be counted, so its cost is held before it is sent.
    Request(Api),
    /// Only the reply shows the cost.
    Reply,
    /// Neither the request nor the reply shows the cost.
    Unseen,
    /// A provider has this path, but it may just as well be the application's own route.
    Doubtful,
}

/// A POST that the provider charges for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub billing: Billing,
    pub dialect: Dialect,
    named: Option<Named>,
    /// The path asks for a stream.
    pub streams: bool,
    /// The path alone cannot tell what this is. Ask again with the body.
    pub needs_body: bool,
    /// Servers of this path know `stream_options`. Other paths take Chat's shape without it.
    pub takes_usage_option: bool,
    /// The guard may change the body: trim it, or write an output cap into it.
    pub takes_edits: bool,
    /// The request is the body's member `request`, and the reply is only a receipt for a job.
    pub queues_job: bool,
    /// How many results, such as images, a request that no reader counts asks for.
    pub choices: u64,
}

/// The model's name, where it is in the path or in a body that no reader counts.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Named {
    Model(String),
    /// Free text, which stands for a model only if it is a known one.
    Deployment(String),
}

/// The actions by which a cloud passes a body on to any maker's model, in that maker's shape.
/// Where no dialect is given, errors are in that maker's shape too.
const PASS_THROUGH: &[(&str, Option<Dialect>)] = &[
    ("/invoke", Some(Dialect::Aws)),
    ("/invoke-with-response-stream", Some(Dialect::Aws)),
    (":rawPredict", None),
    (":streamRawPredict", None),
];

/// Words in the names of hosted models that take a `prompt` but are not billed by the token.
const NOT_TEXT_MODELS: &[&str] = &["stability.", "luma.", "twelvelabs.", "rerank"];

/// What a POST to a percent-decoded path is; `None` if it is free, or no provider's route.
pub fn find_route(path: &str, body: Option<&[u8]>) -> Option<Route> {
    path::read_loosely(path, |path| {
        let route = counted(path, body)
            .or_else(|| passed_through(path, body))
            .or_else(|| uncounted(path, body))?;
        Some(Route {
            streams: path.streams(),
            ..route
        })
    })
}

/// What a WebSocket at a percent-decoded path is; `None` if it is no provider's.
pub fn find_socket_route(path: &str, names_model: bool) -> Option<Route> {
    path::read_loosely(path, |path| {
        let (billing, dialect) = other_routes::socket(path, names_model)?;
        Some(Route::new(billing, dialect, None))
    })
}

/// Whether a request gets back a response that an earlier call made, and so perhaps its bill.
pub fn fetches_stored_response(method: &str, path: &str) -> bool {
    let path = UrlPath::parse(path);
    let after_endpoint = match method {
        "GET" => "*",
        "POST" => "*/cancel",
        _ => return false,
    };
    let storing = Api::ALL.iter().filter(|api| api.behaviour.stores_responses);
    let mut endpoints = storing.flat_map(|api| api.endpoints);
    let last = path.before(after_endpoint).and_then(|root| root.last());
    last.is_some_and(|last| {
        endpoints.any(|endpoint| {
            matches!(endpoint, Endpoint::CommonPath(tail) if tail.eq_ignore_ascii_case(last))
        })
    })
}

impl Route {
    fn new(billing: Billing, dialect: Dialect, named: Option<Named>) -> Self {
        Route {
            billing,
            dialect,
            named,
            streams: false,
            needs_body: false,
            takes_usage_option: false,
            takes_edits: true,
            queues_job: false,
            choices: 1,
        }
    }

    fn until_body(self, billing: Billing) -> Self {
        Route {
            billing,
            needs_body: true,
            ..self
        }
    }

    pub fn api(&self) -> Option<Api> {
        match self.billing {
            Billing::Request(api) => Some(api),
            _ => None,
        }
    }

    /// Whether a stream has status 200 even for a prompt that is too long, with the error inside.
    pub fn fails_in_stream(&self) -> bool {
        let stores = self.api().is_some_and(|api| api.behaviour.stores_responses);
        stores && self.dialect == Dialect::OpenAi
    }

    /// For some models, Bedrock reports the usage only in the response's headers.
    pub fn bills_in_headers(&self) -> bool {
        self.dialect == Dialect::Aws
    }

    /// The model, if the request's reader will not find it in the body.
    pub fn model(&self) -> Option<&str> {
        match self.named.as_ref()? {
            Named::Model(name) => Some(name),
            Named::Deployment(name) => {
                let is_known = ModelSpec::of(name.as_str().into()).model.known;
                is_known.then_some(name)
            }
        }
    }

    /// The name that the client asked for, which may be a deployment's.
    pub fn requested_model(&self, body: &[u8]) -> Option<String> {
        match &self.named {
            Some(Named::Model(name) | Named::Deployment(name)) => Some(name.clone()),
            None => Fields::of(body).text("model"),
        }
    }
}

fn deployment(root: &[&str]) -> Option<Named> {
    path::deployment(root).map(|name| Named::Deployment(name.to_owned()))
}

/// The route of a request that a shape's reader can count.
fn counted(path: &UrlPath, body: Option<&[u8]>) -> Option<Route> {
    let mut doubtful = None;
    for &api in Api::ALL {
        let billing = Billing::Request(api);
        for endpoint in api.endpoints {
            match *endpoint {
                Endpoint::ModelAction(action) => {
                    if let Some(model) = path.model_before(action) {
                        // Only Google puts a colon before an action, whatever the shape.
                        let dialect = if action.starts_with(':') {
                            Dialect::Google
                        } else {
                            api.dialect
                        };
                        // In `/v1internal:generateContent` the body names the model.
                        let model = Some(model).filter(|name| !path::is_api_root(&[name]));
                        return Some(Route::new(billing, dialect, model.map(Named::Model)));
                    }
                }
                Endpoint::Path(tail) | Endpoint::CommonPath(tail) => {
                    let Some(root) = path.before(tail) else {
                        continue;
                    };
                    // Perplexity's route for jobs.
                    let queues_job = path.before("async/chat/completions").is_some();
                    let route = Route {
                        takes_usage_option: tail.ends_with("completions") && !queues_job,
                        // A compaction has no output cap, and is asked for in place of trimming.
                        takes_edits: !queues_job && tail != "responses/compact",
                        queues_job,
                        ..Route::new(billing, api.dialect, deployment(root))
                    };
                    if matches!(endpoint, Endpoint::Path(_)) || path::is_api_root(root) {
                        return Some(route);
                    }
                    doubtful = doubtful.or(Some(route));
                }
            }
        }
    }
    match body {
        None => doubtful.map(|route| route.until_body(Billing::Doubtful)),
        Some(body) => {
            doubtful.filter(|route| route.api().is_some_and(|api| calls_a_model(body, api)))
        }
    }
}

fn calls_a_model(body: &[u8], api: Api) -> bool {
    let Ok(json) = Json::parse(body) else {
        return may_have_key(body, "model");
    };
    let tree = json.tree();
    let body = tree.root();
    let [model, prompt] = pick!(body, b"model" | b"agent", b"prompt");
    // A stored prompt brings its own model.
    let is_stored = prompt.each().any(|prompt| prompt.get(b"id").is_set());
    // A prompt of the wrong shape is still a call, and is refused as a malformed one.
    let [usual] = pick!(body, b"messages" | b"input" | b"contents" | b"instructions");
    is_stored || (model.is_set() && (usual.is_set() || has_prompt(body, api)))
}

fn has_prompt(body: Value, api: Api) -> bool {
    let mut members = body.members();
    body.kind() == Kind::Object && members.any(|member| api.is_prompt(member.keyword(), member))
}

/// For a body that is not valid JSON: whether a more forgiving parser might find a key that begins
/// with `start`. Only visible ASCII is looked at, so this also works for UTF-16 and UTF-32.
fn may_have_key(body: &[u8], start: &str) -> bool {
    let visible = || body.iter().copied().filter(u8::is_ascii_graphic);
    visible().next() == Some(b'{') && {
        let text: String = visible().map(char::from).collect();
        text.contains(&format!("\"{start}")) || text.contains("\\u00")
    }
}

fn passed_through(path: &UrlPath, body: Option<&[u8]>) -> Option<Route> {
    let mut actions = PASS_THROUGH.iter();
    let (model, dialect) =
        actions.find_map(|&(action, dialect)| Some((path.model_before(action)?, dialect)))?;
    // Vertex counts tokens, for nothing, under the name of a model.
    if model == "count-tokens" {
        return None;
    }
    let api = body.and_then(|body| shape_for(&model, body));
    let dialect = dialect.or(api.map(|api| api.dialect));
    let route = Route::new(
        api.map_or(Billing::Unseen, Billing::Request),
        dialect.unwrap_or(Dialect::Anthropic),
        Some(Named::Model(model)),
    );
    Some(match body {
        Some(_) => route,
        None => route.until_body(Billing::Doubtful),
    })
}

/// The shape of a body that is passed on to `model`. One that cannot be read still gets a shape,
/// so that it is refused and not sent uncounted.
fn shape_for(model: &str, body: &[u8]) -> Option<Api> {
    if NOT_TEXT_MODELS.iter().any(|word| model.contains(word)) {
        return None;
    }
    let spec = ModelSpec::of(model.into());
    let native = Api::native_to(&spec.hints);
    let any = native.or(Api::ALL.first().copied());
    let Ok(json) = Json::parse(body) else {
        return native.or(any.filter(|_| may_have_key(body, "")));
    };
    let tree = json.tree();
    let body = tree.root();
    let native = native.filter(|&api| has_prompt(body, api));
    native.or_else(|| Api::recognise(body, &spec.hints).unwrap_or(any))
}

/// The route of a paid request that no reader can count.
fn uncounted(path: &UrlPath, body: Option<&[u8]>) -> Option<Route> {
    if let Some((model, dialect)) = other_routes::unseen_action(path) {
        return Some(Route::new(
            Billing::Unseen,
            dialect,
            Some(Named::Model(model)),
        ));
    }
    let (listed, root) = other_routes::listed(path)?;
    let route = Route::new(listed.billing, listed.dialect, deployment(root));
    if !listed.depends_on_body() {
        return Some(route);
    }
    let Some(body) = body else {
        // A request to this path is never counted, so the start of a large upload is enough.
        return Some(route.until_body(Billing::Reply));
    };
    let fields = Fields::of(body);
    let named = match (route.model(), fields.text("model")) {
        (None, Some(model)) => Some(Named::Model(model)),
        _ => route.named,
    };
    let route = Route::new(listed.billing, listed.dialect, named);
    let billing = listed.billing_of(&fields, root, route.requested_model(b"").as_deref())?;
    Some(Route {
        billing,
        choices: fields.count("n").unwrap_or(1).max(1),
        ..route
    })
}
