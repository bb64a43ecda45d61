//! A patch script, as read from TOML.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Deserialize;
use toml::{Spanned, Value};
use wavemend_decoder::Target;
use wildmatch::WildMatch;

use super::directives::{self, Fields};
use super::statement;
use crate::ir::RegSet;
use crate::text::{self, FormatError, GlobSet, NameFilter};

#[derive(Clone, Debug)]
pub(super) struct Script {
    pub edits: Vec<Edit>,
    pub kernels: Vec<KernelEdit>,
    /// The `function` of each edit, and then of each kernel.
    pub functions: GlobSet,
    /// Each `match`, under the number of the first edit that has it.
    pub patterns: GlobSet,
    /// That number, for each edit.
    pub first_with_pattern: Vec<usize>,
}

/// The functions that a table is for.
#[derive(Clone, Debug)]
pub(super) struct Scope {
    /// As written.
    pub function: String,
    pub target: Option<Target>,
    pub members: NameFilter,
}

#[derive(Clone, Debug)]
pub(super) struct KernelEdit {
    pub line: usize,
    pub scope: Scope,
    pub fields: Fields,
}

/// A value, and the line that it is on.
#[derive(Clone, Debug)]
pub(super) struct Located<T> {
    pub value: T,
    pub line: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub line: usize,
    pub scope: Scope,
    pub selector: Selector,
    pub count: Option<Located<usize>>,
    pub action: Action,
    pub code: Vec<CodeLine>,
    pub clobbers: RegSet,
}

#[derive(Clone, Debug)]
pub(super) enum Selector {
    Match(Located<Pattern>),
    At { offset: Located<u64>, expect: Option<Located<Pattern>> },
}

/// To delete is to replace with nothing.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Action {
    InsertBefore,
    InsertAfter,
    Replace,
}

#[derive(Clone, Debug)]
pub(super) struct CodeLine {
    pub number: usize,
    pub labels: Vec<String>,
    pub code: String,
}

/// A glob over the text of an instruction, in which case and spacing do not count.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    pub text: String,
    /// The same without a comment, in the form that [`fold`](Self::fold) gives.
    folded: String,
    /// How long its part before the first wildcard is.
    prefix: usize,
}

impl Pattern {
    fn new(text: String) -> Self {
        let folded = Self::fold(text.split("//").next().unwrap_or_default());
        Self { prefix: folded.find(['*', '?']).unwrap_or(folded.len()), folded, text }
    }

    /// A quick test that avoids printing most instructions.
    pub(super) fn may_start_with(&self, mnemonic: &str) -> bool {
        let prefix = self.folded.bytes().take(self.prefix);
        prefix.zip(mnemonic.bytes()).all(|(wanted, found)| wanted == found)
    }

    pub(super) fn matches_everything(&self) -> bool {
        self.folded == "*"
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        WildMatch::new(&self.folded).matches(&Self::fold(text))
    }

    pub(super) fn fold(text: &str) -> String {
        let mut folded = String::with_capacity(text.len());
        statement::normalise(text, &mut folded);
        folded.make_ascii_lowercase();
        folded
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(default, rename = "schema")]
    _schema: u32,
    #[serde(default)]
    edit: Vec<Spanned<StoredEdit>>,
    #[serde(default)]
    kernel: Vec<Spanned<StoredKernel>>,
}

/// Its keys are those of a scope, and any field of a descriptor.
type StoredKernel = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[edit]] table")]
struct StoredEdit {
    function: String,
    target: Option<Spanned<String>>,
    member: Option<String>,
    #[serde(rename = "match")]
    pattern: Option<Spanned<String>>,
    at: Option<Spanned<u64>>,
    expect: Option<Spanned<String>>,
    count: Option<Spanned<usize>>,
    insert_before: Option<Spanned<Value>>,
    insert_after: Option<Spanned<Value>>,
    replace: Option<Spanned<Value>>,
    #[serde(default)]
    delete: bool,
    clobbers: Option<Spanned<Value>>,
}

impl Script {
    pub(super) fn parse(text: &str) -> Result<Self, FormatError> {
        let stored: Stored = text::from_toml(text)?;
        if stored.edit.is_empty() && stored.kernel.is_empty() {
            return Err(FormatError::new("the script has no [[edit]] and no [[kernel]]"));
        }
        let reader =
            Reader { text, line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect() };
        let edits = stored.edit.into_iter().map(|edit| reader.edit(reader.locate(edit)));
        let kernels = stored.kernel.into_iter().map(|it| reader.kernel(reader.locate(it)));
        Ok(Self::new(edits.collect::<Result<_, _>>()?, kernels.collect::<Result<_, _>>()?))
    }

    fn new(edits: Vec<Edit>, kernels: Vec<KernelEdit>) -> Self {
        let scopes = edits.iter().map(|it| &it.scope).chain(kernels.iter().map(|it| &it.scope));
        let functions = GlobSet::new(scopes.map(|it| it.function.as_str()).enumerate());
        let mut firsts = HashMap::new();
        let first = |(at, edit): (usize, &Edit)| match &edit.selector {
            Selector::Match(pattern) => *firsts.entry(pattern.value.folded.clone()).or_insert(at),
            Selector::At { .. } => at,
        };
        let first_with_pattern = edits.iter().enumerate().map(first).collect();
        let patterns = GlobSet::new(firsts.iter().map(|(folded, &at)| (at, folded.as_str())));
        Self { edits, kernels, functions, patterns, first_with_pattern }
    }
}

struct Reader<'t> {
    text: &'t str,
    line_ends: Vec<usize>,
}

impl Reader<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        self.line_ends.partition_point(|&end| end < span.start) + 1
    }

    fn locate<T>(&self, value: Spanned<T>) -> Located<T> {
        Located { line: self.line(&value.span()), value: value.into_inner() }
    }

    fn edit(
        &self,
        Located { value: stored, line }: Located<StoredEdit>,
    ) -> Result<Edit, FormatError> {
        let error = FormatError::on_line;
        let pattern = |text| {
            let Located { value, line } = self.locate(text);
            Located { value: Pattern::new(value), line }
        };
        let selector = match (stored.pattern.map(pattern), stored.at, stored.expect.map(pattern)) {
            (Some(pattern), None, None) => Selector::Match(pattern),
            (None, Some(offset), expect) => Selector::At { offset: self.locate(offset), expect },
            (Some(_), None, Some(expect)) => {
                return Err(error(expect.line, "`expect` goes with `at`, not with `match`"));
            }
            _ => return Err(error(line, "an edit needs either `match` or `at`")),
        };
        let count = stored.count.map(|count| self.locate(count));
        if let Some(count) = count.as_ref().filter(|count| count.value == 0) {
            return Err(error(count.line, "`count` must be at least 1"));
        }
        let scope = scope(stored.function, stored.target.map(|it| self.locate(it)), stored.member)?;
        let clobbers = stored.clobbers.map(|value| {
            let line = self.line(&value.span());
            let names = strings(value.get_ref()).unwrap_or_default().join(",");
            directives::parse_registers(&names).map_err(|cause| FormatError::on_line(line, cause))
        });

        let actions = [
            (Action::InsertBefore, stored.insert_before),
            (Action::InsertAfter, stored.insert_after),
            (Action::Replace, stored.replace),
        ];
        let mut actions = actions.into_iter().filter_map(|(action, code)| Some((action, code?)));
        let (action, code) = match (actions.next(), actions.next(), stored.delete) {
            (Some((action, code)), None, false) => (action, self.code(&code)?),
            (None, None, true) => (Action::Replace, Vec::new()),
            _ => {
                let message = "an edit needs exactly one of `insert_before`, `insert_after`, `replace` and `delete = true`";
                return Err(error(line, message));
            }
        };
        let clobbers = clobbers.transpose()?.unwrap_or_default();
        Ok(Edit { line, scope, selector, count, action, code, clobbers })
    }

    fn kernel(
        &self,
        Located { value: mut stored, line }: Located<StoredKernel>,
    ) -> Result<KernelEdit, FormatError> {
        let mut take_text = |key| match stored.remove(key).map(|it| self.locate(it)) {
            Some(Located { value: Value::String(value), line }) => {
                Ok(Some(Located { value, line }))
            }
            Some(other) => Err(FormatError::on_line(other.line, format!("`{key}` takes a string"))),
            None => Ok(None),
        };
        let (function, target, member) =
            (take_text("function")?, take_text("target")?, take_text("member")?);
        let function =
            function.ok_or_else(|| FormatError::on_line(line, "`function` is missing"))?;
        let scope = scope(function.value, target, member.map(|it| it.value))?;
        if stored.is_empty() {
            return Err(FormatError::on_line(line, "this [[kernel]] sets no field"));
        }

        let mut fields = Fields::default();
        for (name, value) in stored {
            let Located { value, line } = self.locate(value);
            let number = value.as_integer().or(value.as_bool().map(i64::from));
            let Some(number) = number.and_then(|it| it.try_into().ok()) else {
                let message = format!("`{name}` takes a whole number of at most 32 bits");
                return Err(FormatError::on_line(line, message));
            };
            fields.add(&name, number, line)?;
        }
        Ok(KernelEdit { line, scope, fields })
    }

    /// A string of any number of lines, or a list of strings.
    fn code(&self, value: &Spanned<Value>) -> Result<Vec<CodeLine>, FormatError> {
        let line = self.line(&value.span());
        let text = strings(value.get_ref())
            .ok_or_else(|| FormatError::on_line(line, "expected assembly, as a string"))?
            .join("\n");

        // TOML drops a line break that follows the opening quotes.
        let written: Vec<&str> = self.text[value.span()].lines().collect();
        let first = line + usize::from(matches!(written[0].trim_end(), "\"\"\"" | "'''" | "["));
        let last = line + written.len() - 1;
        let code: Vec<CodeLine> = statement::lines(&text, first)
            .map(|it| CodeLine {
                number: it.number.min(last),
                labels: it.labels.into_iter().map(str::to_owned).collect(),
                code: it.code.into_owned(),
            })
            .collect();
        if code.iter().all(|line| line.code.is_empty()) {
            return Err(FormatError::on_line(
                line,
                "there is no instruction here; `delete = true` removes one",
            ));
        }
        Ok(code)
    }
}

/// A string, or each of a list of them.
fn strings(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        value => value.as_str().map(|text| vec![text]),
    }
}

fn scope(
    function: String,
    target: Option<Located<String>>,
    member: Option<String>,
) -> Result<Scope, FormatError> {
    let target = target.map(|Located { value, line }| {
        value.parse::<Target>().map_err(|cause| FormatError::on_line(line, cause.to_string()))
    });
    Ok(Scope { function, target: target.transpose()?, members: NameFilter::new(member) })
}
