//! What the caller has registered and loaded.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use super::Registration;
use super::loaded::Loaded;

/// A look-up reads one snapshot of these, so it never sees half of a document.
#[derive(Clone, Default)]
pub struct Models {
    /// By name, in lower case.
    pub registered: Arc<BTreeMap<String, Arc<Registration>>>,
    pub loaded: Arc<Loaded>,
}

/// One process's models.
///
/// A `fork` can copy the lock while a thread that the child lacks is reading, and the child could
/// then never write. So a child that registers leaves its parent's registry for a copy of its own.
/// No `fork` falls within a write, as both need the interpreter.
struct Registry {
    process: u32,
    models: RwLock<Models>,
    child: OnceLock<Box<Registry>>,
}

static FIRST: OnceLock<Box<Registry>> = OnceLock::new();
static GENERATION: AtomicU64 = AtomicU64::new(0);

impl Registry {
    fn latest() -> Option<&'static Registry> {
        std::iter::successors(FIRST.get(), |registry| registry.child.get())
            .last()
            .map(Box::as_ref)
    }

    fn writable() -> &'static Registry {
        let process = std::process::id();
        let parent = match Registry::latest() {
            Some(registry) if registry.process == process => return registry,
            parent => parent,
        };
        parent
            .map_or(&FIRST, |registry| &registry.child)
            .get_or_init(|| {
                let models = parent
                    .map(|registry| registry.read().clone())
                    .unwrap_or_default();
                Box::new(Registry {
                    process,
                    models: RwLock::new(models),
                    child: OnceLock::new(),
                })
            })
    }

    fn read(&self) -> RwLockReadGuard<'_, Models> {
        self.models.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A number that changes with every registration and load. A cache reads it before it resolves a
/// model, and the entry is valid until the number changes.
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

pub fn snapshot() -> Models {
    Registry::latest().map_or_else(Models::default, |registry| registry.read().clone())
}

/// Applies `change`, and returns what it replaced so that this is dropped outside the lock. Dropping
/// a tokenizer can run the caller's code, which may register a model.
pub fn update<Replaced>(change: impl FnOnce(&mut Models) -> Replaced) -> Replaced {
    let mut models = Registry::writable()
        .models
        .write()
        .unwrap_or_else(PoisonError::into_inner);
    let replaced = change(&mut models);
    GENERATION.fetch_add(1, Ordering::Release);
    replaced
}
