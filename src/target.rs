//! A model's name to its limits and its family's profile, remembered by each thread.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crate::error::{Fault, Result};
use crate::family::Profile;
use crate::models::{self, MAX_NAME, Model};
use crate::source::Text;
use crate::text::Counter;

const REMEMBERED: usize = 32;

/// The model that a request is for.
pub struct Target {
    /// As the caller wrote it.
    pub name: Option<Arc<str>>,
    pub model: Arc<Model>,
    pub profile: Profile,
    generation: u64,
}

thread_local! {
    static RECENT: RefCell<Vec<Rc<Target>>> = const { RefCell::new(Vec::new()) };
}

impl Target {
    pub fn of(name: Text) -> Rc<Target> {
        let name = name.head(MAX_NAME + 1);
        // Read first: a registration during `resolve` must make the entry stale.
        let generation = models::generation();
        let fresh = |target: &&Rc<Target>| {
            target.model.name.as_bytes() == &*name && target.generation == generation
        };
        if let Ok(Some(target)) =
            RECENT.try_with(|recent| recent.borrow().iter().rev().find(fresh).cloned())
        {
            return target;
        }
        let model = models::resolve(&String::from_utf8_lossy(&name));
        let profile = Profile::of(&model);
        let name = (!name.is_empty()).then(|| model.name.as_str().into());
        let target = Rc::new(Target {
            name,
            model,
            profile,
            generation,
        });
        // The oldest is dropped outside the borrow, since dropping a tokenizer can run its code.
        let _oldest = RECENT.try_with(|recent| {
            let mut recent = recent.borrow_mut();
            recent.push(Rc::clone(&target));
            (recent.len() > REMEMBERED).then(|| recent.remove(0))
        });
        target
    }

    pub fn fast(&self) -> Counter<'_> {
        Counter::Fast(self.profile.table)
    }

    pub fn exact(&self) -> Result<Counter<'_>> {
        let custom = self.model.tokenizer.as_ref().map(Counter::Custom);
        let counter = custom.or(self.profile.vocabulary.map(Counter::Exact));
        counter.ok_or_else(|| Box::new(Fault::NoTokenizer(self.name.as_deref().map(str::to_owned))))
    }
}
