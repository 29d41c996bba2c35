//! A JSON Schema from the same declarations that read a file.

use serde_json::{Map, Value, json};

use crate::{FieldShape, FromYaml, Shape};

/// Draft 7, which editors support best. Records other than `T` go under `definitions`.
pub fn schema<T: FromYaml>(title: &str) -> Value {
    let mut definitions = Map::new();
    let mut root = match T::shape() {
        Shape::Record { doc, fields, .. } => record(doc, &fields, &mut definitions),
        other => describe(&other, &mut definitions),
    };
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root["title"] = title.into();
    root["definitions"] = definitions.into();
    root
}

fn describe(shape: &Shape, definitions: &mut Map<String, Value>) -> Value {
    match shape {
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Number { min, max, whole } => {
            let mut number = json!({ "type": if *whole { "integer" } else { "number" } });
            for (keyword, bound) in [("minimum", *min), ("maximum", *max)] {
                if bound.fract() == 0.0 && bound.abs() < 1e15 {
                    number[keyword] = (bound as i64).into();
                } else if bound.abs() < 1e15 {
                    number[keyword] = bound.into();
                }
            }
            number
        }
        Shape::Text => json!({ "type": ["string", "number", "boolean"] }),
        Shape::Pattern { regex, examples } => {
            json!({ "type": "string", "pattern": regex, "examples": examples })
        }
        Shape::Choice(words) => json!({
            "enum": words.iter().map(|(word, _)| word).collect::<Vec<_>>(),
            "enumDescriptions": words.iter().map(|(_, doc)| doc.trim()).collect::<Vec<_>>(),
        }),
        Shape::List(item) => json!({ "type": "array", "items": describe(item, definitions) }),
        Shape::Named(item) => {
            json!({ "type": "object", "additionalProperties": describe(item, definitions) })
        }
        Shape::Collection => json!({ "type": ["object", "array"] }),
        Shape::Record { name, doc, fields } => {
            if !definitions.contains_key(*name) {
                let definition = record(doc, fields, definitions);
                definitions.insert((*name).to_owned(), definition);
            }
            json!({ "$ref": format!("#/definitions/{name}") })
        }
        Shape::AnyOf(shapes) => {
            let options: Vec<_> = shapes
                .iter()
                .map(|shape| describe(shape, definitions))
                .collect();
            json!({ "anyOf": options })
        }
    }
}

fn record(doc: &str, fields: &[FieldShape], definitions: &mut Map<String, Value>) -> Value {
    let mut properties = Map::new();
    for field in fields {
        let mut property = describe(&field.shape, definitions);
        property["description"] = field.doc.trim().into();
        properties.insert(field.name.to_owned(), property);
    }
    let required: Vec<_> = fields
        .iter()
        .filter(|field| field.required)
        .map(|field| field.name)
        .collect();
    let mut record = json!({
        "description": doc.trim(),
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
    });
    if !required.is_empty() {
        record["required"] = required.into();
    }
    record
}
