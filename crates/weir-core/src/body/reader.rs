//! One pass over a body for all that a policy reads from it.

use std::cell::Cell;

use weir_policy::{Amount, CostId, CostSource, KeyId, KeySource, Limit, Policy};

use super::fault::BodyFault;
use super::form::{FieldName, form_decoded, read_form};
use super::media_type::Parameterised;
use super::multipart::read_parts;
use crate::json::{Flaw, Paths, TermPath, Terms, find_spans, stated_number};
use crate::llm::{Endpoints, Prompt, PromptField, PromptReader};

/// Of a key. Envoy allows a header about as much.
const LONGEST_VALUE: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
enum Label {
    Key(KeyId),
    Term(CostId, TermPath),
    Prompt(PromptField),
}

#[derive(Debug, Default)]
pub(crate) struct BodyReader {
    /// False if no limit reads anything from a body.
    pub is_used: bool,
    /// Empty unless a limit has an `llm` cost.
    pub endpoints: Endpoints,
    max_body: usize,
    paths: Paths<Label>,
    /// Each key's name in a form, and whether the policy gave it.
    fields: Vec<(KeyId, FieldName, bool)>,
}

/// What was read from one body.
#[derive(Debug, Default)]
pub(crate) struct Content {
    values: Vec<(KeyId, Vec<u8>)>,
    terms: Vec<(CostId, Terms)>,
    pub prompt: Prompt,
    /// Whether a limit wants the prompt's `usage_edit` made.
    pub asks_usage: Cell<bool>,
    /// Each spoils only what it is about.
    faults: Vec<(KeyId, Option<BodyFault>)>,
    /// Spoils everything.
    pub fault: Option<BodyFault>,
}

/// What a request's headers say of its body.
pub(crate) struct Head<'a> {
    pub content_type: &'a [u8],
    pub has_other_type: bool,
    pub query: &'a [u8],
    pub is_compressed: bool,
}

impl Content {
    /// `Err(None)` if the key has two values.
    pub fn value(&self, key: KeyId) -> Result<&[u8], Option<BodyFault>> {
        match self.faults.iter().find(|it| it.0 == key) {
            Some((_, fault)) => Err(*fault),
            None => Ok(self.found(key).unwrap_or_default()),
        }
    }

    pub fn stated(&self, id: CostId, policy: &Policy) -> Option<Amount> {
        let times = policy.costs[id.0].request_json.iter().map(|it| it.times);
        Amount::from_f64(self.terms.iter().find(|it| it.0 == id)?.1.total(times)?)
    }

    fn found(&self, key: KeyId) -> Option<&[u8]> {
        Some(&self.values.iter().find(|it| it.0 == key)?.1)
    }

    fn spoil(&mut self, key: KeyId, fault: Option<BodyFault>) {
        if self.faults.iter().all(|it| it.0 != key) {
            self.faults.push((key, fault));
        }
    }

    /// Servers commonly trim a field, and replace what is not UTF-8, so those spellings are one caller.
    fn add(&mut self, key: KeyId, value: &[u8]) {
        if value.len() > LONGEST_VALUE {
            return self.spoil(key, Some(BodyFault::Value));
        }
        let value = String::from_utf8_lossy(value);
        let value = value
            .trim_matches(|it: char| it.is_whitespace() || it.is_control() || it == '\u{feff}');
        match self.found(key) {
            None => self.values.push((key, value.into())),
            Some(first) if first != value.as_bytes() => self.spoil(key, None),
            Some(_) => {}
        }
    }

    fn add_form(&mut self, form: &[u8], key: KeyId, name: &FieldName) {
        if let Err(fault) = read_form(form, name, |value| self.add(key, value)) {
            self.spoil(key, Some(fault));
        }
    }
}

impl BodyReader {
    pub fn new(policy: &Policy) -> Self {
        let mut reader = Self {
            max_body: policy.max_body as usize,
            ..Self::default()
        };
        for id in policy.keys_used() {
            if let KeySource::Body(field) = &policy.keys[id.0].source {
                reader.paths.add(&field.json, Label::Key(id));
                (reader.fields).push((id, FieldName::new(&field.form), field.is_form));
                reader.is_used = true;
            }
        }
        let mut has_llm = false;
        for (id, cost) in policy.costs.iter().enumerate() {
            if (policy.limits.iter().flat_map(Limit::named_costs)).any(|it| it.0 == id) {
                for (path, term) in TermPath::all(&cost.request_json) {
                    reader.paths.add(path, Label::Term(CostId(id), term));
                    reader.is_used = true;
                }
                has_llm |= matches!(cost.source, Some(CostSource::Llm(_)));
            }
        }
        if has_llm {
            for (path, field) in PromptField::all() {
                reader.paths.add(path.split('.'), Label::Prompt(field));
            }
            (reader.endpoints, reader.is_used) = (Endpoints::new(), true);
        }
        reader
    }

    pub fn read(&self, head: &Head<'_>, body: &[u8]) -> Content {
        // A rehearsal has its body whole, so nothing has checked the size as it came.
        if body.len() > self.max_body {
            return Content {
                fault: Some(BodyFault::TooLarge),
                ..Content::default()
            };
        }
        let mut content = Content::default();
        if !body.is_empty() {
            content.fault = self.read_body(head, body, &mut content).err();
        }
        for (key, name, is_form) in &self.fields {
            if *is_form || body.is_empty() {
                content.add_form(head.query, *key, name);
            }
        }
        content
    }

    fn read_body(
        &self,
        head: &Head<'_>,
        body: &[u8],
        content: &mut Content,
    ) -> Result<(), BodyFault> {
        if head.is_compressed {
            return Err(BodyFault::Compressed);
        }
        let media_type = Parameterised::parse(head.content_type)
            .filter(|it| it.has_plain_charset() && !head.has_other_type)
            .ok_or(BodyFault::ContentType)?;
        let start = if body.starts_with("\u{feff}".as_bytes()) {
            3
        } else {
            0
        };
        let first = body
            .iter()
            .skip(start)
            .find(|byte| !byte.is_ascii_whitespace());
        // Many servers parse JSON without a look at the content type.
        let is_json = matches!(first, Some(b'{' | b'['))
            || media_type.value.to_ascii_lowercase().ends_with(b"json");
        if is_json {
            self.read_json(body, start, content)?;
        }
        if media_type.is("multipart/form-data") {
            self.read_multipart(body, &media_type, content)
        } else if media_type.is("application/x-www-form-urlencoded") || media_type.is("") {
            // A lenient parser would find JSON here, behind a comment or in UTF-16.
            let name = body.split(|&byte| byte == b'=').next().unwrap_or_default();
            let is_odd = |byte: &u8| !byte.is_ascii() || b"{/#\0".contains(byte);
            if !is_json && body.contains(&b'{') && name.iter().any(is_odd) {
                return Err(BodyFault::Form);
            }
            (self.fields.iter()).for_each(|(key, name, _)| content.add_form(body, *key, name));
            Ok(())
        } else if is_json {
            Ok(())
        } else {
            Err(BodyFault::ContentType)
        }
    }

    fn read_json(&self, body: &[u8], start: usize, content: &mut Content) -> Result<(), BodyFault> {
        let mut prompt = PromptReader::default();
        let text = body.get(start..).unwrap_or_default();
        let scanned = find_spans(&self.paths, text, |label, span| {
            let span = span.start + start..span.end + start;
            let value = body.get(span.clone()).unwrap_or_default();
            match *label {
                Label::Key(key) => match scalar(value) {
                    Ok(value) => content.add(key, value.as_bytes()),
                    Err(fault) => content.spoil(key, Some(fault)),
                },
                Label::Term(cost, path) => {
                    let terms = match content.terms.iter().position(|it| it.0 == cost) {
                        Some(known) => &mut content.terms[known],
                        None => content.terms.push_mut((cost, Terms::default())),
                    };
                    stated_number(value)
                        .into_iter()
                        .for_each(|it| terms.1.record(path, it));
                }
                Label::Prompt(field) => prompt.read(field, body, span),
            }
        });
        scanned.map_err(|flaw| match flaw {
            Flaw::Malformed => BodyFault::Json,
            Flaw::Case => BodyFault::Name,
        })?;
        if prompt.has_two_models {
            return Err(BodyFault::Value);
        }
        let model = prompt.model.and_then(|model| scalar(model).ok());
        content.prompt = prompt.finish(body);
        content.prompt.model = model.unwrap_or_default().into();
        Ok(())
    }

    fn read_multipart(
        &self,
        body: &[u8],
        media_type: &Parameterised<'_>,
        content: &mut Content,
    ) -> Result<(), BodyFault> {
        let read = read_parts(body, media_type, |part| {
            for (key, name, _) in &self.fields {
                // Some servers decode a part's name as they do a form's.
                match (
                    name.is(part.name),
                    name.is(&form_decoded(part.name)),
                    part.value,
                ) {
                    (Ok(true), _, Some(value)) => content.add(*key, value),
                    (Ok(true), _, None) => content.spoil(*key, Some(BodyFault::Value)),
                    (Ok(false), Ok(false), _) => {}
                    _ => content.spoil(*key, Some(BodyFault::Name)),
                }
            }
        });
        read.ok_or(BodyFault::Form)
    }
}

/// A JSON value as a key's text. A number has one spelling, which is also that of its string.
fn scalar(value: &[u8]) -> Result<String, BodyFault> {
    let word = || str::from_utf8(value).map_err(|_| BodyFault::Json);
    match value {
        [b'"', ..] => serde_json::from_slice(value).map_err(|_| BodyFault::Json),
        [b'{' | b'[', ..] => Err(BodyFault::Value),
        b"null" => Ok(String::new()),
        b"true" | b"false" => word().map(String::from),
        // A long id is more than a float holds exactly.
        [b'1'..=b'9', rest @ ..] | [b'-', b'1'..=b'9', rest @ ..]
            if rest.iter().all(u8::is_ascii_digit) =>
        {
            word().map(String::from)
        }
        _ => {
            let number: f64 = serde_json::from_slice(value).map_err(|_| BodyFault::Json)?;
            Ok((number + 0.0).to_string())
        }
    }
}
