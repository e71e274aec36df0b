//! The variables that set the mock up.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

pub fn quirk(name: &str) -> bool {
    static QUIRKS: LazyLock<String> = LazyLock::new(|| env::var("MOCK_QUIRKS").unwrap_or_default());
    QUIRKS.split(' ').any(|word| word == name)
}

pub fn milliseconds(name: &str) -> Duration {
    Duration::from_millis(env::var(name).map_or(0, |ms| ms.parse().unwrap()))
}

pub fn log(line: &str) {
    if let Ok(path) = env::var("MOCK_LOG") {
        let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}
