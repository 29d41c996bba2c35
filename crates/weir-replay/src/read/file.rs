//! One file's lines: unwrapped, held until its format is known, and told from those that are not
//! requests.

use super::output::Output;
use super::rows::{Rows, Taken};
use super::sniff::{self, Recognised, Sniffer};
use crate::error::quote;
use crate::format::wrappers::{Unwrapped, unwrap};
use crate::format::{LONGEST_LINE, looks_like_request};
use crate::{Error, Format, Result};

/// How much of a file is held at once to recognise it.
const SAMPLE_LINES: usize = 1_000;
const SAMPLE_BYTES: usize = 4 << 20;
/// A file with no request in this many lines is given up on.
const MAX_LINES_BEFORE_REQUEST: u64 = 100_000;
const MAX_SOURCES: usize = 100;

pub struct FileReader {
    line: u64,
    /// How many requests the earlier files had.
    earlier_requests: u64,
    first_text: Option<String>,
    sniffer: Sniffer,
    sample: Vec<Vec<u8>>,
    sample_bytes: usize,
    rows: Option<Rows>,
    /// Whether a collector has put something around its lines.
    is_wrapped: bool,
    /// The start of a line that a collector has cut in pieces.
    pieces: Vec<u8>,
}

impl FileReader {
    pub fn new(output: &Output) -> Self {
        Self {
            line: 0,
            earlier_requests: output.summary.requests,
            first_text: None,
            sniffer: Sniffer::new(output.mapping.format),
            sample: Vec::new(),
            sample_bytes: 0,
            rows: None,
            is_wrapped: false,
            pieces: Vec::new(),
        }
    }

    #[inline]
    pub fn take(&mut self, line: &[u8], output: &mut Output) -> Result<()> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        self.line += 1;
        match self.rows {
            Some(_) => self.read(self.line, line, output)?,
            None => self.sample(line, output)?,
        }
        if self.line == MAX_LINES_BEFORE_REQUEST
            && !self.rows.as_ref().is_some_and(Rows::is_holding)
        {
            self.check_for_requests(output)?;
        }
        Ok(())
    }

    pub fn finish(&mut self, output: &mut Output) -> Result<()> {
        if self.rows.is_none() {
            self.recognise(output)?;
        }
        if let Some(rows) = &mut self.rows {
            rows.finish(self.line, output)?;
        }
        self.check_for_requests(output)
    }

    /// `None` until the last piece of a line.
    fn unwrap<'a>(&mut self, line: &'a [u8]) -> Option<Unwrapped<'a>> {
        let mut found = unwrap(line);
        if found.is_partial || !self.pieces.is_empty() {
            self.pieces.extend_from_slice(&found.text);
            self.pieces.truncate(LONGEST_LINE + 1);
            if found.is_partial {
                return None;
            }
            found.text = std::mem::take(&mut self.pieces).into();
        }
        Some(found)
    }

    fn sample(&mut self, line: &[u8], output: &mut Output) -> Result<()> {
        if self.first_text.is_none() && !line.trim_ascii().is_empty() {
            if line.contains(&0) {
                return Err(Error(format!(
                    "{} is not UTF-8 text or gzip; unpack it, or save it as UTF-8",
                    output.file
                )));
            }
            self.first_text = Some(quote(line));
        }
        if let Some(found) = sniff::w3c(line).filter(|_| self.sniffer.allows(Format::W3c)) {
            self.sample.clear();
            return self.start(found, 0, output);
        }
        if let Some(Unwrapped { text, .. }) = self.unwrap(line) {
            self.is_wrapped |= self.sniffer.vote(&text, &output.slots) && *text != *line;
        }
        self.sample_bytes += line.len();
        self.sample.push(line.to_vec());
        if self.sniffer.is_sure()
            || self.sample.len() == SAMPLE_LINES
            || self.sample_bytes > SAMPLE_BYTES
        {
            self.recognise(output)?;
        }
        Ok(())
    }

    /// Reads the sample if it shows a format, and drops it if not.
    fn recognise(&mut self, output: &mut Output) -> Result<()> {
        if let Some(found) = self.sniffer.winner() {
            return self.start(found, 0, output);
        }
        let is_first_sample = self.line == self.sample.len() as u64;
        let lines = self
            .sample
            .iter()
            .map(Vec::as_slice)
            .filter(|_| is_first_sample);
        if let Some((heading, found)) = self.sniffer.table(lines, &output.slots[0]) {
            return self.start(found, heading + 1, output);
        }
        let first = self.line - self.sample.len() as u64 + 1;
        for (line, number) in std::mem::take(&mut self.sample).into_iter().zip(first..) {
            if looks_like_request(&line) {
                output.skip(number, "not a request in a known format".into());
            } else if !line.trim_ascii().is_empty() {
                output.summary.other_lines += 1;
            }
        }
        self.sample_bytes = 0;
        Ok(())
    }

    /// Reads the sample, without its first `titles` lines.
    fn start(&mut self, found: Recognised, titles: usize, output: &mut Output) -> Result<()> {
        self.rows = Some(Rows::new(found, output)?);
        self.pieces.clear();
        let first = self.line + 1 - self.sample.len() as u64;
        let lines = std::mem::take(&mut self.sample).into_iter().zip(first..);
        lines
            .skip(titles)
            .try_for_each(|(line, number)| self.read(number, &line, output))
    }

    #[inline]
    fn read(&mut self, number: u64, line: &[u8], output: &mut Output) -> Result<()> {
        if !self.is_wrapped {
            return self.read_text(number, line, "", output);
        }
        let Some(Unwrapped {
            text,
            source,
            times,
            ..
        }) = self.unwrap(line)
        else {
            return Ok(());
        };
        let before = output.summary.requests;
        (0..times).try_for_each(|_| self.read_text(number, &text, &source, output))?;
        let (kept, sources) = (
            output.summary.requests - before,
            &mut output.summary.sources,
        );
        if kept > 0
            && !source.is_empty()
            && (sources.len() < MAX_SOURCES || sources.contains_key(&source))
        {
            *sources.entry(source).or_default() += kept;
        }
        Ok(())
    }

    #[inline]
    fn read_text(
        &mut self,
        number: u64,
        text: &[u8],
        source: &str,
        output: &mut Output,
    ) -> Result<()> {
        let Some(rows) = &mut self.rows else {
            return Ok(());
        };
        if rows.format == Format::W3c
            && let Some(found) = sniff::w3c(text)
        {
            rows.finish(number, output)?;
            *rows = Rows::new(found, output)?;
            return Ok(());
        }
        if text.len() > LONGEST_LINE {
            rows.skip(number, "the line is longer than 1 MiB".into(), output);
            return Ok(());
        }
        match rows.take(number, text, output)? {
            Taken::Done => {}
            Taken::NotHttp => output.summary.other_lines += 1,
            // Another service may log the same requests in its own way.
            Taken::Foreign
                if !source.is_empty() && !output.summary.sources.contains_key(source) =>
            {
                output.summary.other_lines += 1;
            }
            Taken::Foreign => match self.sniffer.producer_of(text, &output.slots) {
                Some(other) if !std::ptr::eq(other, rows.producer) => {
                    let reason = format!(
                        "a request in another format, that of {}; give each format a file of its own",
                        other.name
                    );
                    rows.skip(number, reason.into(), output);
                }
                _ if !text.starts_with(b"{") && looks_like_request(text) => {
                    rows.skip(
                        number,
                        "a request that is cut short, or not in the file's format".into(),
                        output,
                    );
                }
                _ => output.summary.other_lines += 1,
            },
        }
        Ok(())
    }

    fn check_for_requests(&self, output: &Output) -> Result<()> {
        let Some(first_text) = self
            .first_text
            .as_ref()
            .filter(|_| output.summary.requests == self.earlier_requests)
        else {
            return Ok(());
        };
        let why = match &self.rows {
            Some(rows) => rows.failure(&output.slots[0]),
            None if first_text == "`[`" || first_text == "`{`" || first_text.starts_with("`[{") => {
                "JSON must have one object a line; for a list, `jq -c '.[]'` writes that".to_owned()
            }
            None => format!(
                "it starts with {first_text}. Weir reads the default logs of Envoy, nginx, Apache, Caddy, Traefik, \
                 HAProxy, ALB and Cloudflare, W3C logs, JSON with one object a line, and CSV whose heading names \
                 the time (pass --time FIELD if that has another name)"
            ),
        };
        Err(Error(format!(
            "no request can be read from {}: {why}",
            output.file
        )))
    }
}
