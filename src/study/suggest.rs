//! Finding the name that the user meant.

use std::path::Path;

/// Only letters and digits count, in any case: `LatinSquare`, `latin-square`, `llama.cpp`.
pub fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).take(200).collect()
}

/// The likest of the names, however unlike.
pub fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = fold(word);
    let scored = names.into_iter().map(|name| {
        let folded = fold(name);
        let likeness =
            strsim::normalized_damerau_levenshtein(&plain, &folded) + strsim::jaro_winkler(&plain, &folded);
        let same_start = name.chars().next() == word.chars().next();
        ((is_close(&plain, &folded), (likeness * 1e6) as u32, same_start), name)
    });
    scored.min_by_key(|(score, _)| std::cmp::Reverse(*score)).map(|(_, name)| name)
}

/// The name that the word is probably a slip or an abbreviation of.
pub fn meant<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest(word, names).filter(|name| is_close(&fold(word), &fold(name)))
}

fn is_close(word: &str, name: &str) -> bool {
    let (short, long) = if word.len() < name.len() { (word, name) } else { (name, word) };
    strsim::damerau_levenshtein(word, name) <= (long.len() / 3).max(1)
        || (short.len() >= 3 && long.contains(short))
}

/// "; did you mean `x`?", or nothing.
pub fn did_you_mean<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    meant(word, names).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// "; did you mean `x`?" for a file beside one that does not exist, or nothing.
pub fn similar_file(missing: &Path) -> String {
    let folder = missing.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(10_000);
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    let name = missing.file_name().unwrap_or_default().to_string_lossy();
    let similar = meant(&name, names.iter().map(String::as_str)).map(|name| missing.with_file_name(name));
    similar.map(|path| format!("; did you mean {}?", path.display())).unwrap_or_default()
}

/// `a, b or c`.
pub fn either(names: &[&str]) -> String {
    match names {
        [most @ .., last] if !most.is_empty() => format!("{} or {last}", most.join(", ")),
        _ => names.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_and_abbreviations_are_recognised_and_other_words_are_not() {
        let names = ["cycles", "order", "timeout_seconds", "cleanup_timeout_seconds", "config_gap_seconds"];
        let words = ["cylces", "n_cycles", "Order", "timeout", "configGap", "colour"];
        let expected = ["cycles", "cycles", "order", "timeout_seconds", "config_gap_seconds", ""];
        assert_eq!(words.map(|word| meant(word, names).unwrap_or_default()), expected);
    }
}
