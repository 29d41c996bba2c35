//! What a step expects.

use weir_policy::Amount;
use weir_yaml::{
    Errors, Field, FromYaml, Named, Node, OneOrMany, Place, Shape, Spanned, Value, Whole, choice,
    record,
};

use crate::values::{Count, Text, Time};

type Status = Whole<200, 599>;
type LimitName = Spanned<String>;

record! {
    /// What must become of a step's requests. Unless `admitted` or `refused` counts them, all must
    /// get the same verdict. The other fields describe the last.
    struct Expect {
        /// How many are admitted.
        optional admitted: Count,
        /// How many are refused.
        optional refused: Count,
        /// The status that the caller gets.
        optional status: Status,
        /// A limit that refuses it.
        optional refused_by: String,
        /// Why it is refused, as the access log says it, such as `over_limit`.
        optional reason: String,
        /// The wait that it is told: a duration, a range such as `1s..3s`, or `never`.
        optional retry_after: Time,
        /// How long it is held in a queue: a duration or a range.
        optional waited: Time,
        /// A shadow limit that would have refused it.
        optional would_refuse: String,
        /// Every limit that counts it.
        optional limits: OneOrMany<LimitName, true>,
        /// What each of these limits has left for its caller once it has ended.
        optional remaining: Named<String, Amount>,
        /// What each of these limits finally charges it.
        optional cost: Named<String, Amount>,
        /// Headers that the caller gets. An empty value means that it gets none of that name.
        optional headers: Named<String, Text>,
        /// Text that the reply's body holds.
        optional body: String,
    }
}

enum Verdict {
    Admitted,
    Refused,
}

choice!(Verdict, "verdict", {
    "admitted" => Verdict::Admitted, "Every request is admitted.";
    "refused" => Verdict::Refused, "Every request is refused.";
});

pub enum Check {
    Admitted(Count),
    Refused(Count),
    Status(u16),
    RefusedBy(String),
    Reason(String),
    RetryAfter(Time),
    Waited(Time),
    WouldRefuse(String),
    Limits(Vec<LimitName>),
    Remaining(String, Amount),
    Cost(String, Amount),
    Header(String, String),
    Body(String),
}

impl Check {
    pub fn is_of_refusal(&self) -> bool {
        matches!(
            self,
            Self::RefusedBy(_) | Self::Reason(_) | Self::RetryAfter(_)
        )
    }
}

/// Counts come first.
#[derive(Default)]
pub struct Expectation(pub Vec<(Place, Check)>);

impl Expectation {
    pub fn has(&self, test: impl Fn(&Check) -> bool) -> bool {
        self.0.iter().any(|check| test(&check.1))
    }

    /// Each limit that it names, and where.
    pub fn limits(&self) -> Vec<(Place, &str)> {
        let mut names = Vec::new();
        for (place, check) in &self.0 {
            match check {
                Check::RefusedBy(name)
                | Check::WouldRefuse(name)
                | Check::Remaining(name, _)
                | Check::Cost(name, _) => names.push((*place, name.as_str())),
                Check::Limits(all) => names.extend(all.iter().map(|it| (it.place, it.as_str()))),
                _ => {}
            }
        }
        names
    }

    fn add<T>(&mut self, field: Field<T>, check: impl FnOnce(T) -> Check) {
        self.0
            .extend(field.value.map(|it| (it.place, check(it.value))));
    }

    fn add_each<T>(&mut self, field: Field<Named<String, T>>, check: fn(String, T) -> Check) {
        for (name, value) in field.value.into_iter().flat_map(|named| named.value.0) {
            self.0
                .extend(value.map(|value| (name.place, check(name.value, value))));
        }
    }
}

impl FromYaml for Expectation {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let status = |status: Status| Check::Status(status.0 as u16);
        if !matches!(node.value, Value::Map(_)) {
            let check = match node.text().and_then(weir_yaml::number) {
                Some(_) => status(Status::read(node, errors)?),
                None => match Verdict::read(node, errors)? {
                    Verdict::Admitted => Check::Admitted(Count::All),
                    Verdict::Refused => Check::Refused(Count::All),
                },
            };
            return Some(Self(vec![(node.place, check)]));
        }
        let (written, mut checks) = (Expect::read(node, errors)?, Self::default());
        checks.add(written.admitted, Check::Admitted);
        checks.add(written.refused, Check::Refused);
        checks.add(written.status, status);
        checks.add(written.refused_by, Check::RefusedBy);
        checks.add(written.reason, Check::Reason);
        checks.add(written.retry_after, Check::RetryAfter);
        checks.add(written.waited, Check::Waited);
        checks.add(written.would_refuse, Check::WouldRefuse);
        checks.add(written.limits, |names| Check::Limits(names.0));
        checks.add_each(written.remaining, Check::Remaining);
        checks.add_each(written.cost, Check::Cost);
        checks.add_each(written.headers, |name, value| {
            Check::Header(name.to_ascii_lowercase(), value.0)
        });
        checks.add(written.body, Check::Body);
        Some(checks)
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Verdict::shape(), Status::shape(), Expect::shape()])
    }
}
