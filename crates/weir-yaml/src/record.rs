//! Mappings with known fields, and words from a known set.

use crate::{Errors, FieldShape, FromYaml, Node, Place, Spanned, Value, quote};

/// A field of a record. It may be absent, or given but bad, which has been reported.
#[derive(Clone, Debug)]
pub struct Field<T> {
    pub name: &'static str,
    /// Where the field's name stands, if it was given.
    pub key: Option<Place>,
    pub value: Option<Spanned<T>>,
}

impl<T> Field<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.as_deref()
    }

    pub fn or(&self, default: T) -> T
    where
        T: Clone,
    {
        self.get().cloned().unwrap_or(default)
    }

    /// The field's name and place, if it was given.
    pub fn given(&self) -> Option<(&'static str, Place)> {
        self.key.map(|place| (self.name, place))
    }

    /// The entries of a list or of named values; none if the field is absent or bad.
    pub fn items<Item>(&self) -> &[Item]
    where
        T: AsRef<[Item]>,
    {
        self.get().map_or(&[], AsRef::as_ref)
    }
}

/// The entries of a mapping, sorted into the fields of a record. Used by [`record!`](crate::record).
pub struct Fields<'a> {
    place: Place,
    /// A misspelt field has no value. It counts as given, so that one slip makes one error.
    given: Vec<(&'static str, Place, Option<&'a Node>)>,
}

impl<'a> Fields<'a> {
    pub fn sort(node: &'a Node, names: &[&'static str], errors: &mut Errors) -> Option<Self> {
        let Value::Map(entries) = &node.value else {
            let some: Vec<_> = names.iter().take(3).map(|name| quote(name)).collect();
            let error = errors.expected("a mapping", node);
            error.help(format!("it takes fields such as {}", some.join(", ")));
            return None;
        };
        let mut given = Vec::new();
        let mut misspelt = Vec::new();
        for (key, value) in entries.iter() {
            let text = key.text().unwrap_or_default();
            match names.iter().find(|name| **name == text) {
                Some(name) => given.push((*name, key.place, Some(value))),
                None => misspelt.extend(
                    errors
                        .unknown(key.place, "field", text, names.iter().copied())
                        .map(|name| (name, key.place, None)),
                ),
            }
        }
        given.extend(misspelt);
        Some(Self {
            place: node.place,
            given,
        })
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn optional<T: FromYaml>(&self, name: &'static str, errors: &mut Errors) -> Field<T> {
        let entry = self.given.iter().find(|(given, ..)| *given == name);
        Field {
            name,
            key: entry.map(|(_, place, _)| *place),
            value: entry.and_then(|(.., node)| Spanned::read((*node)?, errors)),
        }
    }

    pub fn required<T: FromYaml>(&self, name: &'static str, errors: &mut Errors) -> Field<T> {
        let field = self.optional(name, errors);
        if field.key.is_none() {
            errors.at(self.place, format!("missing field `{name}`"));
        }
        field
    }

    /// The name in a file of a field that Rust may spell `r#match`.
    pub fn name(identifier: &'static str) -> &'static str {
        identifier.trim_start_matches("r#")
    }
}

/// The fields of a [`record!`](crate::record), which another record can include among its own.
pub trait Record {
    fn names() -> Vec<&'static str>;

    fn from_fields(fields: &Fields<'_>, errors: &mut Errors) -> Self;

    fn field_shapes() -> Vec<FieldShape>;
}

/// Declares a struct that is read from a mapping. Each field is `required` or `optional`, and
/// becomes a [`Field`]; its doc comment describes it in the schema. The struct also gets `place`.
/// A last line `..name: Other,` includes the fields of another record in the same mapping.
#[macro_export]
macro_rules! record {
    ($(
        $(#[doc = $doc:literal])+
        $visibility:vis struct $record:ident {
            $(
                $(#[doc = $field_doc:literal])+
                $presence:ident $field:ident: $type:ty,
            )+
            $(..$included:ident: $other:ty,)?
        }
    )+) => {$(
        $(#[doc = $doc])+
        #[allow(dead_code, reason = "a check need not look at `place`")]
        $visibility struct $record {
            pub place: $crate::Place,
            $($(#[doc = $field_doc])+ pub $field: $crate::Field<$type>,)+
            $(pub $included: $other,)?
        }

        impl $crate::Record for $record {
            fn names() -> Vec<&'static str> {
                let own = [$($crate::Fields::name(stringify!($field))),+].into_iter();
                own$(.chain(<$other as $crate::Record>::names()))?.collect()
            }

            fn from_fields(fields: &$crate::Fields<'_>, errors: &mut $crate::Errors) -> Self {
                Self {
                    place: fields.place(),
                    $($field: fields.$presence($crate::Fields::name(stringify!($field)), errors),)+
                    $($included: $crate::Record::from_fields(fields, errors),)?
                }
            }

            fn field_shapes() -> Vec<$crate::FieldShape> {
                let own = [$($crate::FieldShape {
                    name: $crate::Fields::name(stringify!($field)),
                    doc: concat!($($field_doc),+),
                    required: stringify!($presence) == "required",
                    shape: <$type as $crate::FromYaml>::shape(),
                }),+].into_iter();
                own$(.chain(<$other as $crate::Record>::field_shapes()))?.collect()
            }
        }

        impl $crate::FromYaml for $record {
            fn read(node: &$crate::Node, errors: &mut $crate::Errors) -> Option<Self> {
                let fields = $crate::Fields::sort(node, &<Self as $crate::Record>::names(), errors)?;
                Some($crate::Record::from_fields(&fields, errors))
            }

            fn shape() -> $crate::Shape {
                $crate::Shape::Record {
                    name: stringify!($record),
                    doc: concat!($($doc),+),
                    fields: <Self as $crate::Record>::field_shapes(),
                }
            }
        }
    )+};
}

/// Makes an existing type readable from one of a set of words:
/// `choice!(Style, "style", { "none" => Style::None, "No headers."; })`.
#[macro_export]
macro_rules! choice {
    ($type:ty, $noun:literal, { $($word:literal => $value:expr, $doc:literal;)+ }) => {
        impl $crate::FromYaml for $type {
            fn read(node: &$crate::Node, errors: &mut $crate::Errors) -> Option<Self> {
                match <String as $crate::FromYaml>::read(node, errors)?.as_str() {
                    $($word => Some($value),)+
                    other => {
                        errors.unknown(node.place, $noun, other, [$($word),+].into_iter());
                        None
                    }
                }
            }

            fn shape() -> $crate::Shape {
                $crate::Shape::Choice(&[$(($word, $doc)),+])
            }
        }
    };
}
