//! The kind and the cost of a limit or an override.

use weir_yaml::{Errors, Field};

use super::fields::at_most_one;
use super::matches::Scope;
use super::names::Names;
use crate::Price;
use crate::syntax::{self, KindBlock};

pub fn only_kind(kinds: &syntax::Kinds, scope: &Scope<'_>, errors: &mut Errors) -> KindBlock {
    let blocks = kinds.blocks(&|name, errors| scope.key(name, errors), errors);
    let fields: Vec<_> = blocks.iter().map(|block| block.field).collect();
    let rule = "a limit has one kind; write two limits to apply both";
    let field = at_most_one(&fields, rule, errors);
    let first = blocks.into_iter().find(|block| block.field == field);
    first.unwrap_or_default()
}

pub fn price(field: &Field<syntax::Price>, names: &Names, errors: &mut Errors) -> Option<Price> {
    let written = field.value.as_ref()?;
    match &written.value {
        syntax::Price::Fixed(amount) => Some(Price::Fixed(*amount)),
        syntax::Price::Named(name) => {
            let id = names.cost_ids.get(name).copied();
            if id.is_none() {
                errors.unknown(
                    written.place,
                    "cost",
                    name,
                    names.cost_ids.keys().map(String::as_str),
                );
            }
            id.map(Price::Named)
        }
    }
}
