//! `formats.txt`.

use super::bits::Bits;
use super::{Families, lines, number};

/// An encoding as one family has it.
#[derive(Clone, Default)]
pub(crate) struct Format {
    pub(crate) name: String,
    /// The format that this one is a variant of.
    pub(crate) parent: Option<String>,
    /// If set, the variant is for all mnemonics that start so, and for no others.
    pub(crate) prefix: Option<String>,
    pub(crate) words: usize,
    /// Whether a literal may follow.
    pub(crate) takes_literals: bool,
    pub(crate) classes: Vec<String>,
    pub(crate) mask: u128,
    /// The bits under `mask` have one of these values.
    pub(crate) values: Vec<u128>,
    pub(crate) opcode: Bits,
    /// A field that counts further words.
    pub(crate) extra_words: Bits,
    /// Settings of other fields, one of which makes each opcode valid.
    pub(crate) seeds: Vec<u128>,
    pub(crate) slots: Vec<Slot>,
}

/// An operand or a modifier.
#[derive(Clone, Default, Debug)]
pub(crate) struct Slot {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) bits: Bits,
    pub(crate) options: Vec<(String, String)>,
}

impl Slot {
    /// The value of an option, which is empty if it takes none. The last setting wins.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.options.iter().rev().find(|(k, _)| k == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn number(&self, key: &str) -> Option<u128> {
        self.get(key).map(number)
    }

    pub(crate) fn is_register(&self) -> bool {
        matches!(&*self.kind, "vector" | "scalar" | "source" | "image-data" | "image-address")
    }

    /// What a modifier is called in assembly text.
    pub(crate) fn label(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }
}

/// Splits `key=value`, or a lone key.
pub(crate) fn option(text: &str) -> (String, String) {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    (key.to_owned(), value.to_owned())
}

struct Section<'a> {
    name: &'a str,
    is_format: bool,
    lines: Vec<Vec<&'a str>>,
}

/// The formats of one family, in the file's order.
pub(crate) fn parse(text: &str, families: &Families, family: &str) -> Vec<Format> {
    let mut sections = Vec::new();
    let mut is_wanted = false;
    for line in lines(text) {
        let mut words: Vec<_> = line.split_whitespace().collect();
        let applies = families.take_range(&mut words, family);
        if !line.starts_with(' ') {
            is_wanted = applies;
            if applies {
                sections.push(Section {
                    name: words[1],
                    is_format: words[0] == "format",
                    lines: vec![],
                });
            }
        } else if is_wanted && applies {
            sections.last_mut().expect("a heading comes first").lines.push(words);
        }
    }
    let format = |section: &Section| {
        let mut format =
            Format { name: section.name.to_owned(), values: vec![0], ..Format::default() };
        format.read(section, &sections);
        format
    };
    sections.iter().filter(|section| section.is_format).map(format).collect()
}

impl Format {
    fn read(&mut self, section: &Section, all: &[Section]) {
        for line in &section.lines {
            let (keyword, rest) = (line[0], &line[1..]);
            match keyword {
                "use" => {
                    for name in rest {
                        let used = all.iter().find(|section| section.name == *name);
                        let used = used.unwrap_or_else(|| panic!("formats.txt: no part `{name}`"));
                        self.read(used, all);
                        if used.is_format {
                            self.parent = Some(used.name.to_owned());
                        }
                    }
                }
                "words" => self.words = number(rest[0]) as usize,
                "literals" => self.takes_literals = rest == ["yes"],
                "for" => self.prefix = Some(rest[0].to_owned()),
                "class" => self.classes.extend(rest.iter().map(|class| class.to_string())),
                "opcode" => self.opcode = Bits::parse(rest[0]),
                "extra-words" => self.extra_words = Bits::parse(rest[0]),
                "without" => self.slots.retain(|slot| !rest.contains(&&*slot.name)),
                "match" => rest.iter().for_each(|setting| self.require(setting)),
                "seed" => {
                    let settings = rest.iter().map(|setting| option(setting));
                    let place =
                        |(bits, value): (String, String)| Bits::parse(&bits).place(number(&value));
                    self.seeds.push(settings.map(place).sum());
                }
                name => self.define(name, rest),
            }
        }
    }

    fn require(&mut self, setting: &str) {
        let (bits, choices) = option(setting);
        let bits = Bits::parse(&bits);
        self.mask |= bits.mask();
        let choices: Vec<_> = choices.split('|').map(|choice| bits.place(number(choice))).collect();
        self.values =
            self.values.iter().flat_map(|old| choices.iter().map(move |new| old | new)).collect();
    }

    fn define(&mut self, name: &str, words: &[&str]) {
        let kind = words[0].to_owned();
        let (bits, options) = match &*kind {
            "literal" => (Bits::default(), &words[1..]),
            _ => (Bits::parse(words[1]), &words[2..]),
        };
        let options = options.iter().map(|text| option(text)).collect();
        let slot = Slot { name: name.to_owned(), kind, bits, options };
        match self.slots.iter_mut().find(|old| old.name == name) {
            Some(old) => *old = slot,
            None => self.slots.push(slot),
        }
    }

    /// Which side of `::` it describes, if it is half of a dual instruction.
    pub(crate) fn half(&self) -> Option<usize> {
        ["-x", "-y"].iter().position(|side| self.name.ends_with(side))
    }
}
