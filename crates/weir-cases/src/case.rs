//! A file of cases. Each is made compact as it is read, since a file may hold very many.

use weir_policy::{Policy, Span, Starts};
use weir_yaml::{Errors, FromYaml, Node, OneOrMany, Place, Shape, Whole, record};

use crate::expectation::Expectation;
use crate::message::{RequestForm, ResponseForm};
use crate::values::MOST_TIMES;

record! {
    /// Tests of a policy.
    pub struct Cases {
        /// The cases. Each starts with nothing used.
        required cases: OneOrMany<Case>,
        /// The time at which each case starts. Default `2027-01-01T00:00:00Z`.
        optional start: Starts,
    }
}

mod written {
    use super::{
        Expectation, MOST_TIMES, OneOrMany, RequestForm, ResponseForm, Span, Starts, Whole, record,
    };

    record! {
        /// Requests and waits, in order.
        pub struct Case {
            /// What it shows.
            required name: String,
            /// Each has a `request` or a `wait`.
            required steps: OneOrMany<super::Step>,
            /// The time at which it starts. Default: the file's.
            optional start: Starts,
        }

        /// A request, or a wait. Time passes only through `wait` and `every`.
        pub struct Step {
            /// A line such as `POST /login`, or a block.
            optional request: RequestForm,
            /// How the upstream answers: a status, or a block. Default: 200, at once.
            optional response: ResponseForm,
            /// How many times the request is sent. Default 1.
            optional times: Whole<1, MOST_TIMES>,
            /// The time between them. Default `0s`.
            optional every: Span,
            /// `admitted`, `refused`, a status, or a block. Default `admitted`.
            optional expect: Expectation,
            /// Lets this much time pass.
            optional wait: Span,
        }
    }
}

pub struct Case {
    pub name: String,
    pub start: Option<Starts>,
    pub steps: Vec<Step>,
}

pub enum Step {
    Wait(Span),
    Send(Box<Requests>),
}

pub struct Requests {
    /// Of its expectation, or else of its request.
    pub place: Place,
    pub request: RequestForm,
    pub response: ResponseForm,
    pub times: u32,
    pub every: Span,
    pub expect: Expectation,
}

impl Case {
    pub fn check_names(&self, policy: &Policy, errors: &mut Errors) {
        let known = policy.limits.iter().map(|limit| limit.name.as_str());
        for step in &self.steps {
            let Step::Send(requests) = step else { continue };
            for (place, name) in requests.expect.limits() {
                if !known.clone().any(|known| known == name) {
                    errors.unknown(place, "limit", name, known.clone());
                }
            }
        }
    }
}

impl FromYaml for Case {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let case = written::Case::read(node, errors)?;
        Some(Self {
            name: case.name.value?.value,
            start: case.start.get().copied(),
            steps: case.steps.value?.value.0,
        })
    }

    fn shape() -> Shape {
        written::Case::shape()
    }
}

impl FromYaml for Step {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let step = written::Step::read(node, errors)?;
        if step.wait.key.is_some() {
            let others = [
                step.request.given(),
                step.response.given(),
                step.times.given(),
                step.every.given(),
                step.expect.given(),
            ];
            for (name, place) in others.into_iter().flatten() {
                let error = errors.at(place, format!("`{name}` cannot stand beside `wait`"));
                error.help("start another step with `- `");
            }
            return step.wait.get().copied().map(Self::Wait);
        }
        if step.request.key.is_none() {
            errors.at(step.place, "a step needs `request` or `wait`");
        }
        let (request, times) = (step.request.value?, step.times.get().map_or(1, |it| it.0));
        request.check_address(times, errors);
        Some(Self::Send(Box::new(Requests {
            place: step
                .expect
                .value
                .as_ref()
                .map_or(request.place, |it| it.place),
            request: request.value,
            response: step.response.value.map(|it| it.value).unwrap_or_default(),
            times,
            every: step.every.or(Span::ZERO),
            expect: step.expect.value.map(|it| it.value).unwrap_or_default(),
        })))
    }

    fn shape() -> Shape {
        written::Step::shape()
    }
}
