//! Collects TypeScript declarations. Only tests compile this.

use std::collections::BTreeMap;
use ts_rs::{Config, TS, TypeVisitor};

/// The declaration of each type that has been added, and of each type that those use.
pub(crate) struct Types {
    config: Config,
    declarations: BTreeMap<String, String>,
}

impl Types {
    pub fn new() -> Self {
        Types { config: Config::new().with_large_int("number"), declarations: BTreeMap::new() }
    }

    /// Gives them in the order of their names.
    pub fn into_declarations(self) -> impl Iterator<Item = String> {
        self.declarations.into_values()
    }

    /// Gives the type's name.
    pub fn add<T: TS + 'static>(&mut self) -> String {
        self.visit::<T>();
        T::name(&self.config)
    }
}

impl TypeVisitor for Types {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Only derived types have a path. The others, such as strings and lists, need no declaration.
        if T::output_path().is_some() {
            let declaration = format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&self.config));
            if self.declarations.insert(T::ident(&self.config), declaration).is_none() {
                T::visit_dependencies(self);
            }
        }
    }
}
