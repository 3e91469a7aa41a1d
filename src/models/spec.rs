//! A model's name to its limits and its family's profile, remembered by each thread.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crate::count::framing::Profile;
use crate::count::text::Counter;
use crate::error::{Error, ErrorKind, Result};
use crate::input::Text;
use crate::models::{self, MAX_NAME, Model};

const REMEMBERED: usize = 32;

/// The model that a request is for.
pub struct ModelSpec {
    /// As the caller wrote it.
    pub name: Option<Arc<str>>,
    pub model: Arc<Model>,
    pub profile: Profile,
    generation: u64,
}

thread_local! {
    static RECENT: RefCell<Vec<Rc<ModelSpec>>> = const { RefCell::new(Vec::new()) };
}

impl ModelSpec {
    pub fn of(name: Text) -> Rc<ModelSpec> {
        let name = name.head(MAX_NAME + 1);
        // Read first: a registration during `resolve` must make the entry stale.
        let generation = models::generation();
        let fresh = |spec: &&Rc<ModelSpec>| {
            spec.model.name.as_bytes() == &*name && spec.generation == generation
        };
        if let Ok(Some(spec)) =
            RECENT.try_with(|recent| recent.borrow().iter().rev().find(fresh).cloned())
        {
            return spec;
        }
        let model = models::resolve(&String::from_utf8_lossy(&name));
        let profile = Profile::of(&model);
        let name = (!name.is_empty()).then(|| model.name.as_str().into());
        let spec = Rc::new(ModelSpec {
            name,
            model,
            profile,
            generation,
        });
        // The oldest is dropped outside the borrow, since dropping a tokenizer can run its code.
        let _oldest = RECENT.try_with(|recent| {
            let mut recent = recent.borrow_mut();
            recent.push(Rc::clone(&spec));
            (recent.len() > REMEMBERED).then(|| recent.remove(0))
        });
        spec
    }

    pub fn fast(&self) -> Counter<'_> {
        Counter::Fast(self.profile.table)
    }

    pub fn exact(&self) -> Result<Counter<'_>> {
        let custom = self.model.tokenizer.as_ref().map(Counter::Custom);
        let counter = custom.or(self.profile.vocabulary.map(Counter::Exact));
        counter.ok_or_else(|| {
            Error::from(ErrorKind::NoTokenizer(
                self.name.as_deref().map(str::to_owned),
            ))
        })
    }
}
