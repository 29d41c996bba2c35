//! What a type accepts, as far as a schema can say it.

#[derive(Clone, Debug)]
pub enum Shape {
    Flag,
    Number {
        min: f64,
        max: f64,
        whole: bool,
    },
    /// Any scalar, taken as it was written.
    Text,
    Pattern {
        regex: &'static str,
        examples: &'static [&'static str],
    },
    /// Words, each with its description.
    Choice(&'static [(&'static str, &'static str)]),
    List(Box<Shape>),
    /// A mapping whose keys the writer chooses.
    Named(Box<Shape>),
    /// A mapping or a list, whatever it holds.
    Collection,
    Record {
        name: &'static str,
        doc: &'static str,
        fields: Vec<FieldShape>,
    },
    AnyOf(Vec<Shape>),
}

#[derive(Clone, Debug)]
pub struct FieldShape {
    pub name: &'static str,
    pub doc: &'static str,
    pub required: bool,
    pub shape: Shape,
}
