//! The text of a study's files, and places in it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::limits::LARGEST_FILE_BYTES;

const EXCERPT_CHARS: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: u32,
    /// In bytes.
    pub offset: u32,
}

#[derive(Clone)]
pub struct Source {
    pub file: u32,
    pub path: PathBuf,
    /// As messages show it.
    pub name: String,
    pub text: Rc<str>,
}

impl Source {
    pub fn place(&self, offset: usize) -> Place {
        Place { file: self.file, offset: u32::try_from(offset).unwrap_or(u32::MAX) }
    }

    /// The place of a line and a column in characters, both counted from 1.
    pub fn place_of(&self, line: usize, column: usize) -> Place {
        let start: usize = self.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let before = self.text.get(start..).unwrap_or_default().chars().take_while(|&c| c != '\n');
        self.place(start + before.take(column.saturating_sub(1)).map(char::len_utf8).sum::<usize>())
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// A place, spelled out.
pub struct Line<'a> {
    pub file: &'a str,
    pub number: usize,
    pub excerpt: String,
}

/// The user's files. The library is never among them, so no message points into it.
#[derive(Default)]
pub struct Sources(Vec<Source>);

impl Sources {
    pub fn read(&mut self, path: &Path, name: &str) -> Result<Source, String> {
        let text = read_text(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        Ok(self.add(path, name, &text))
    }

    /// Reads an import, which messages name by its path from the working folder.
    pub fn import(&mut self, path: &Path) -> Result<Source, String> {
        let here = std::env::current_dir().unwrap_or_default();
        self.read(path, &path.strip_prefix(here).unwrap_or(path).display().to_string())
    }

    pub fn add(&mut self, path: &Path, name: &str, text: &str) -> Source {
        let file = u32::try_from(self.0.len()).unwrap_or(u32::MAX);
        let source = Source { file, path: path.to_owned(), name: name.to_owned(), text: text.into() };
        self.0.push(source.clone());
        source
    }

    pub fn all(&self) -> &[Source] {
        &self.0
    }

    pub fn line(&self, place: Place) -> Option<Line<'_>> {
        let source = self.0.get(place.file as usize)?;
        // An unexpected end of the file is shown on the last line that holds anything.
        let offset = (place.offset as usize).min(source.text.trim_end().len());
        let (before, after) = source.text.split_at(source.text.floor_char_boundary(offset));
        let (left, right) = (before.rsplit('\n').next()?, after.split('\n').next()?);
        Some(Line {
            file: &source.name,
            number: before.matches('\n').count() + 1,
            excerpt: excerpt(left, right),
        })
    }
}

/// The line, or of a long one the part around the place.
fn excerpt(left: &str, right: &str) -> String {
    let (left, right) = (left.trim_start(), right.trim_end());
    let room = EXCERPT_CHARS.saturating_sub(right.chars().count()).max(EXCERPT_CHARS / 4);
    let skipped = left.chars().count().saturating_sub(room);
    let line: String = left.chars().skip(skipped).chain(right.chars().take(EXCERPT_CHARS + 1)).collect();
    format!("{}{}", if skipped > 0 { "…" } else { "" }, shorten(&line, EXCERPT_CHARS)).replace('\t', " ")
}

pub fn shorten(text: &str, most_chars: usize) -> String {
    let mut chars = text.chars();
    let kept: String = chars.by_ref().take(most_chars).collect();
    if chars.next().is_some() { format!("{kept}…") } else { kept }
}

fn read_text(path: &Path) -> io::Result<String> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > LARGEST_FILE_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", LARGEST_FILE_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE_BYTES).read_to_end(&mut bytes)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // Guessing at another encoding would silently change names, and so IDs.
    if let Some(offset) = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let cause =
            if malformed { "is not UTF-8 text" } else { "holds a NUL, as UTF-16 without its mark does" };
        return Err(io::Error::other(format!("line {line} {cause}; save the file as UTF-8")));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_cut_around_the_place() {
        let mut sources = Sources::default();
        let text = format!("first\n{}here{}", "é".repeat(500), "y".repeat(500));
        let place = sources.add(Path::new("a"), "a", &text).place_of(2, 501);
        let line = sources.line(place).unwrap();
        assert_eq!(line.number, 2);
        assert_eq!(line.excerpt, format!("…{}here{}…", "é".repeat(24), "y".repeat(68)));
    }
}
