//! The models that the caller has registered.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use super::Model;

type Models = BTreeMap<String, Arc<Model>>;

/// One process's registrations.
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

/// Changes with every registration. A cached [`Model`] holds while this reads as it did before
/// the model was resolved.
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

pub fn get(name: &str) -> Option<Arc<Model>> {
    Registry::latest()?.read().get(name).cloned()
}

pub fn names() -> Vec<String> {
    Registry::latest().map_or_else(Vec::new, |registry| {
        registry.read().keys().cloned().collect()
    })
}

pub fn insert(name: String, model: Arc<Model>) {
    let mut models = Registry::writable()
        .models
        .write()
        .unwrap_or_else(PoisonError::into_inner);
    let replaced = models.insert(name, model);
    GENERATION.fetch_add(1, Ordering::Release);
    // Dropping a tokenizer can run the caller's code, which may come back here.
    drop(models);
    drop(replaced);
}
