//! The files that a run's folder keeps so that its study can be repeated, and those that it only knows of.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::record::{file_hash, is_default};
use crate::study::{Loaded, Naming, tidy};

const LARGEST_COPY_BYTES: u64 = 4 << 20;
const ALL_COPIES_BYTES: u64 = 32 << 20;
/// Reading more would hold up the start of a run for minutes.
const LARGEST_HASHED_BYTES: u64 = 16 << 30;
const MOST_FILES_IN_FOLDER: usize = 1000;
/// What a command names here is part of the machine, and not of the study.
const SYSTEM_FOLDERS: [&str; 7] = ["/bin", "/dev", "/etc", "/proc", "/sbin", "/sys", "/usr"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StudyFiles {
    /// Where the study's folder stands in the copy. Empty, unless some file lies above it.
    pub folder: PathBuf,
    pub files: Vec<StudyFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudyFile {
    /// From the study's folder, or absolute.
    pub path: PathBuf,
    pub named_as: Naming,
    /// None for a folder, and for a file that may be secret.
    pub bytes: Option<u64>,
    pub sha256: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_executable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_out: Option<LeftOut>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftOut {
    Hidden,
    Private,
    Unreadable,
    InVariable,
    ForNotify,
    Outside,
    Folder,
    Large,
    NoRoom,
}

impl StudyFile {
    pub fn is_copied(&self) -> bool {
        self.left_out.is_none() && self.sha256.is_some()
    }

    /// `model.gguf (over 4 MiB, known by its hash)`.
    pub fn describe(&self) -> String {
        let Some(left_out) = self.left_out else { return self.path.display().to_string() };
        let reason = match left_out {
            LeftOut::Hidden => "hidden".into(),
            LeftOut::Private => "only its owner may read it".into(),
            LeftOut::Unreadable => "unreadable".into(),
            LeftOut::InVariable => "named only in `env`".into(),
            LeftOut::ForNotify => "named by `notify`".into(),
            LeftOut::Outside => "outside the study's folder".into(),
            LeftOut::Folder => "a folder".into(),
            LeftOut::Large => format!("over {} MiB", LARGEST_COPY_BYTES >> 20),
            LeftOut::NoRoom => format!("past {} MiB in all", ALL_COPIES_BYTES >> 20),
        };
        let known = if self.sha256.is_some() { ", known by its hash" } else { "" };
        format!("{} ({reason}{known})", self.path.display())
    }
}

impl StudyFiles {
    /// Decides what to keep, and writes nothing. `announce` is told of a file that takes a while to hash.
    pub fn survey(loaded: &Loaded, announce: &dyn Fn(&str)) -> Self {
        let root = &loaded.root;
        let mut named = loaded.study.named_paths();
        let inside =
            |(path, naming): (&PathBuf, &Naming)| Some((path.strip_prefix(root).ok()?.to_owned(), *naming));
        named.extend(named.iter().filter_map(inside).collect::<Vec<_>>());
        named.extend(loaded.sources.iter().map(|path| (relative(path, root), Naming::Source)));
        let mut named: Vec<_> = named.into_iter().filter(|(path, _)| path.file_name().is_some()).collect();
        // The source comes first, in case there is no room for all.
        named.sort_by_key(|(_, naming)| std::cmp::Reverse(*naming));

        let mut survey = Survey { root, announce, room: ALL_COPIES_BYTES, files: BTreeMap::new() };
        named.into_iter().for_each(|(path, naming)| survey.visit(path, naming));
        for cwd in loaded.study.settings().filter_map(|(cwd, _)| cwd).map(tidy) {
            let left_out = cwd.is_absolute().then_some(LeftOut::Outside);
            if cwd.file_name().is_some() && !survey.files.contains_key(&cwd) && root.join(&cwd).is_dir() {
                survey.note(cwd, Naming::Word, left_out);
            }
        }
        let files: Vec<StudyFile> = survey.files.into_values().collect();
        let climbs = |file: &StudyFile| {
            file.path.components().take_while(|part| *part == Component::ParentDir).count()
        };
        let depth = files.iter().map(climbs).max().unwrap_or(0);
        let names: Vec<_> = root.iter().skip(1).collect();
        Self { folder: names[names.len().saturating_sub(depth)..].iter().collect(), files }
    }

    /// Where a file stands in a copy. None for a path that leads out of it.
    pub fn place(&self, copy: &Path, path: &Path) -> Option<PathBuf> {
        let inside = tidy(&self.folder.join(path));
        inside.components().all(|part| matches!(part, Component::Normal(_))).then(|| copy.join(inside))
    }

    /// Makes a copy of the kept files of the study whose folder is `root`.
    pub fn copy(&self, root: &Path, copy: &Path) -> anyhow::Result<()> {
        for file in self.files.iter().filter(|file| file.left_out.is_none()) {
            let Some(target) = self.place(copy, &file.path) else { continue };
            let write = || {
                if !file.is_copied() {
                    return fs::create_dir_all(&target);
                }
                fs::create_dir_all(target.parent().unwrap_or(copy))?;
                fs::copy(tidy(&root.join(&file.path)), &target)?;
                // An archive may have dropped the bit, and a read-only copy could not be edited.
                let mode = fs::metadata(&target)?.permissions().mode() & 0o666 | 0o200;
                let mode = if file.is_executable { mode | (mode & 0o444) >> 2 } else { mode };
                fs::set_permissions(&target, PermissionsExt::from_mode(mode))
            };
            write()
                .with_context(|| format!("cannot copy {} to {}", file.path.display(), target.display()))?;
        }
        Ok(())
    }
}

pub fn sha256(path: &Path, announce: &dyn Fn(&str)) -> io::Result<String> {
    if fs::metadata(path)?.len() > 1 << 30 {
        announce(&format!("Hashing {}...", path.display()));
    }
    file_hash(path, &|| false)
}

/// The way from `root` to `path`, both absolute.
fn relative(path: &Path, root: &Path) -> PathBuf {
    let shared = path.iter().zip(root).take_while(|(a, b)| a == b).count();
    root.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect()
}

struct Survey<'a> {
    root: &'a Path,
    announce: &'a dyn Fn(&str),
    room: u64,
    files: BTreeMap<PathBuf, StudyFile>,
}

impl Survey<'_> {
    fn note(&mut self, path: PathBuf, named_as: Naming, left_out: Option<LeftOut>) -> &mut StudyFile {
        let file = StudyFile { path, named_as, bytes: None, sha256: None, is_executable: false, left_out };
        self.files.entry(file.path.clone()).or_insert(file)
    }

    fn visit(&mut self, path: PathBuf, naming: Naming) {
        let written = tidy(&self.root.join(&path));
        // Most words are no path at all.
        let Ok((found, real)) = fs::metadata(&written).and_then(|found| Ok((found, written.canonicalize()?)))
        else {
            return;
        };
        let is_of_machine = naming < Naming::Model
            && path.is_absolute()
            && (found.is_dir() || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)));
        let is_special = !found.is_file() && !found.is_dir();
        if is_of_machine || is_special || path.to_str().is_none() || self.files.contains_key(&path) {
            return;
        }
        let is_outside = path.is_absolute() || (naming != Naming::Source && !real.starts_with(self.root));
        let secrecy = self.secrecy(&written, &real, &found);
        let by_naming = match naming {
            Naming::Variable => Some(LeftOut::InVariable),
            Naming::Notify => Some(LeftOut::ForNotify),
            _ => None,
        };
        if let Some(reason) = secrecy.or(by_naming) {
            self.note(path, naming, Some(reason));
        } else if found.is_file() {
            self.file(path, naming, &found, is_outside);
        } else if let Some(contents) =
            (naming == Naming::Input && !is_outside).then(|| contents(&real)).flatten()
        {
            self.note(path.clone(), naming, None);
            contents.into_iter().for_each(|inner| self.visit(path.join(inner), Naming::Word));
        } else if !real.join(super::layout::DEFINITION).exists() {
            self.note(path, naming, Some(LeftOut::Folder));
        }
    }

    /// Judges the file, where its links lead, and the folders on the way there from the study's.
    fn secrecy(&self, written: &Path, real: &Path, found: &Metadata) -> Option<LeftOut> {
        let way =
            || [written, real].into_iter().flat_map(Path::ancestors).filter(|up| !self.root.starts_with(up));
        let is_hidden =
            |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_closed = |path: &Path| {
            fs::metadata(path).is_ok_and(|each| each.is_dir() && each.permissions().mode() & 0o011 == 0)
        };
        if way().any(is_hidden) {
            return Some(LeftOut::Hidden);
        }
        (found.permissions().mode() & 0o044 == 0 || way().any(is_closed)).then_some(LeftOut::Private)
    }

    fn file(&mut self, path: PathBuf, naming: Naming, found: &Metadata, is_outside: bool) {
        let bytes = found.len();
        let hash =
            (bytes <= LARGEST_HASHED_BYTES).then(|| sha256(&tidy(&self.root.join(&path)), self.announce));
        let left_out = match hash {
            Some(Err(_)) => Some(LeftOut::Unreadable),
            _ if is_outside => Some(LeftOut::Outside),
            _ if bytes > LARGEST_COPY_BYTES => Some(LeftOut::Large),
            _ if bytes > self.room => Some(LeftOut::NoRoom),
            _ => None,
        };
        self.room -= if left_out.is_none() { bytes } else { 0 };
        let file = self.note(path, naming, left_out);
        (file.bytes, file.sha256) = (Some(bytes), hash.and_then(Result::ok));
        file.is_executable = found.permissions().mode() & 0o100 != 0;
    }
}

/// The files in a folder, at any depth, with a hidden folder as one. None if they are too many, or unreadable.
fn contents(folder: &Path) -> Option<Vec<PathBuf>> {
    let (mut files, mut unread, mut seen) = (Vec::new(), vec![PathBuf::new()], 0);
    while let Some(inner) = unread.pop() {
        for entry in fs::read_dir(folder.join(&inner)).ok()? {
            let entry = entry.ok()?;
            seen += 1;
            if seen > MOST_FILES_IN_FOLDER {
                return None;
            }
            let descends =
                entry.file_type().ok()?.is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".");
            if descends { &mut unread } else { &mut files }.push(inner.join(entry.file_name()));
        }
    }
    files.sort();
    Some(files)
}
