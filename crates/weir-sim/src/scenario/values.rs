//! Values that only a scenario has.

use std::marker::PhantomData;
use std::net::IpAddr;

use ipnet::IpNet;
use weir_policy::{Amount, Span};
use weir_yaml::{Errors, FieldShape, Fields, FromYaml, Node, OneOrMany, Shape, Value, choice};

use crate::distribution::Distribution;
use crate::retry::{CLIENTS, Cause, Obey, Retry};

choice!(Obey, "header to obey", {
    "nothing" => Obey::No, "It ignores what it is told.";
    "retry-after" => Obey::Seconds, "It waits as `Retry-After` says, in whole seconds.";
    "retry-after-ms" => Obey::Milliseconds, "It waits as `retry-after-ms` says, else as `Retry-After` does.";
});

choice!(Cause, "failure", {
    "refused" => Cause::Refused, "Weir refused it.";
    "limited" => Cause::Limited, "The upstream answered 429.";
    "failed" => Cause::Failed, "A 5xx, or a broken connection.";
    "timed_out" => Cause::TimedOut, "The caller stopped waiting.";
});

const CLIENT_NAMES: [&str; CLIENTS.len()] = {
    let mut names = [""; CLIENTS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = CLIENTS[index].name;
        index += 1;
    }
    names
};

pub struct Client(pub Retry);

impl FromYaml for Client {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let name = String::read(node, errors)?;
        let client = Retry::named(&name).map(Self);
        if client.is_none() {
            errors.unknown(node.place, "client", &name, CLIENT_NAMES.into_iter());
        }
        client
    }

    fn shape() -> Shape {
        Shape::Pattern {
            regex: "^[A-Za-z0-9_-]{1,64}$",
            examples: &CLIENT_NAMES,
        }
    }
}

pub struct Network(pub IpNet);

impl FromYaml for Network {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let text = node.text().unwrap_or_default();
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| errors.expected("an address or a CIDR block", node))
            .ok()
    }

    fn shape() -> Shape {
        Shape::Pattern {
            regex: "^[0-9A-Fa-f:./]+$",
            examples: &["192.0.2.1", "198.51.100.0/24"],
        }
    }
}

/// The unit of a [`Distribution`]: a cost or a duration.
pub trait Quantity: FromYaml {
    const RECORD: &str;

    fn number(&self) -> f64;
}

impl Quantity for Amount {
    const RECORD: &str = "VaryingCost";

    fn number(&self) -> f64 {
        self.as_f64()
    }
}

impl Quantity for Span {
    const RECORD: &str = "VaryingDuration";

    fn number(&self) -> f64 {
        self.0 as f64
    }
}

/// One value, or a mapping that says how values vary.
pub struct Varying<T>(pub Distribution, PhantomData<T>);

const WAYS: [(&str, &str); 6] = [
    ("exponential", "Exponential, with this mean."),
    ("min", "With `max`: uniform between the two."),
    ("max", "With `min`: uniform between the two."),
    ("median", "With `p99`: log-normal, which has a long tail."),
    ("p99", "With `median`: the 99th percentile."),
    ("one_of", "One of these, each as likely."),
];

impl<T: Quantity> Varying<T> {
    fn read_mapping(node: &Node, errors: &mut Errors) -> Option<Distribution> {
        let fields = Fields::sort(node, &WAYS.map(|(name, _)| name), errors)?;
        let [ref single @ .., (list, _)] = WAYS;
        let single = single.map(|(name, _)| fields.optional::<T>(name, errors));
        let list = fields.optional::<OneOrMany<T>>(list, errors);
        let reported = single
            .iter()
            .any(|field| field.key.is_some() && field.value.is_none());
        if reported || (list.key.is_some() && list.items().is_empty()) {
            return None;
        }
        let problem = match (single.map(|field| field.get().map(T::number)), list.items()) {
            ([Some(mean), None, None, None, None], []) => {
                return Some(Distribution::Exponential { mean });
            }
            ([None, Some(min), Some(max), None, None], []) if min <= max => {
                return Some(Distribution::Uniform { min, max });
            }
            ([None, None, None, Some(median), Some(p99)], []) if 0.0 < median && median <= p99 => {
                return Some(Distribution::log_normal(median, p99));
            }
            ([None, None, None, None, None], values @ [_, ..]) => {
                return Some(Distribution::OneOf(values.iter().map(T::number).collect()));
            }
            ([None, Some(_), Some(_), None, None], []) => "`min` is above `max`",
            ([None, None, None, Some(_), Some(_)], []) => {
                "`median` must be above zero, and at most `p99`"
            }
            _ => "expected `exponential`, `min` with `max`, `median` with `p99`, or `one_of`",
        };
        errors.at(node.place, problem);
        None
    }
}

impl<T: Quantity> FromYaml for Varying<T> {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let distribution = match node.value {
            Value::Map(_) => Self::read_mapping(node, errors)?,
            _ => Distribution::Constant(T::read(node, errors)?.number()),
        };
        Some(Self(distribution, PhantomData))
    }

    fn shape() -> Shape {
        let fields = WAYS.map(|(name, doc)| {
            let shape = if name == "one_of" {
                OneOrMany::<T>::shape()
            } else {
                T::shape()
            };
            FieldShape {
                name,
                doc,
                required: false,
                shape,
            }
        });
        let doc = "Values that vary from one request to the next.";
        Shape::AnyOf(vec![
            T::shape(),
            Shape::Record {
                name: T::RECORD,
                doc,
                fields: fields.into(),
            },
        ])
    }
}
