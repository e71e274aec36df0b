//! The files that nodes leave in their folders. Any may be missing, or end in half a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::stats;

/// `[seconds, value]`, in time's order.
pub type Curve = Vec<[f64; 2]>;

pub struct Phase {
    pub name: String,
    pub span: [f64; 2],
}

pub const REQUEST_TIMES: [&str; 3] = ["ttft_seconds", "tpot_seconds", "latency_seconds"];

/// Hands over the named cells of each whole row; a column that the file lacks is empty.
pub fn each_row<const N: usize>(
    path: &Path,
    names: [&str; N],
    mut take: impl FnMut([&str; N]),
) -> Option<()> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut reader =
        csv::Reader::from_reader(WholeLines { file: BufReader::new(file), line: Vec::new(), at: 0 });
    let header = reader.headers().ok()?.clone();
    let columns = names.map(|name| header.iter().position(|found| found == name));
    let mut row = csv::StringRecord::new();
    loop {
        match reader.read_record(&mut row) {
            Ok(true) => {
                take(columns.map(|column| column.and_then(|column| row.get(column)).unwrap_or_default()))
            }
            Err(error) if !error.is_io_error() => {}
            Ok(false) | Err(_) => return Some(()),
        }
    }
}

/// Ends before a last line that has no end, in which 250 may so far read as 2.
struct WholeLines {
    file: BufReader<File>,
    line: Vec<u8>,
    at: usize,
}

impl Read for WholeLines {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        const LONGEST_LINE: u64 = 1 << 20;
        if self.at == self.line.len() {
            self.line.clear();
            self.at = 0;
            self.file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.line)?;
            if !self.line.ends_with(b"\n") {
                self.line.clear();
            }
        }
        let count = (&self.line[self.at..]).read(buffer)?;
        self.at += count;
        Ok(count)
    }
}

pub fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Watts and degrees, thinned to their extremes in each `resolution` seconds.
pub fn series(dir: &Path, resolution: f64) -> [Curve; 2] {
    const THIN_EVERY: usize = 50_000;
    let mut curves = [Curve::new(), Curve::new()];
    each_row(&dir.join("series.csv"), ["seconds", "watts", "celsius"], |[seconds, watts, celsius]| {
        for (curve, cell) in curves.iter_mut().zip([watts, celsius]) {
            curve.extend(number(seconds).zip(number(cell)).map(<[f64; 2]>::from));
            if curve.len() % THIN_EVERY == THIN_EVERY - 1 {
                *curve = stats::thin(curve, resolution);
            }
        }
    });
    curves.map(|curve| stats::thin(&curve, resolution))
}

pub fn phases(dir: &Path) -> Vec<Phase> {
    let mut phases = Vec::new();
    each_row(&dir.join("phases.csv"), ["name", "begin_seconds", "end_seconds"], |[name, begin, end]| {
        phases.extend(
            number(begin).zip(number(end)).map(|span| Phase { name: name.to_owned(), span: span.into() }),
        );
    });
    phases
}

/// One column, such as `ttft_seconds`, of each request that succeeded.
pub fn request_times(dir: &Path, column: &str) -> Vec<f64> {
    let mut times = Vec::new();
    each_row(&dir.join("requests.csv"), ["error", column], |[error, cell]| {
        times.extend(number(cell).filter(|_| error.is_empty()));
    });
    times
}

/// Adds `request_times` for all the `REQUEST_TIMES`, in one pass over a file that may have a million rows.
pub fn add_requests(dir: &Path, times: &mut [Vec<f64>; 3]) {
    let [ttft, tpot, latency] = REQUEST_TIMES;
    each_row(&dir.join("requests.csv"), ["error", ttft, tpot, latency], |[error, cells @ ..]| {
        for (times, cell) in times.iter_mut().zip(cells).filter(|_| error.is_empty()) {
            times.extend(number(cell));
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_cells_bad_rows_and_a_torn_end_add_no_points() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(
            dir.path().join("series.csv"),
            "seconds,celsius,watts\n0,,100\nx\n1,40,NaN\n2,41,120\n3,42,1",
        )
        .unwrap();
        assert_eq!(
            series(dir.path(), 0.5),
            [vec![[0.0, 100.0], [2.0, 120.0]], vec![[1.0, 40.0], [2.0, 41.0]]]
        );
        assert!(phases(dir.path()).is_empty());
    }

    #[test]
    fn a_failed_request_has_no_times() {
        let (dir, mut times) = (tempfile::tempdir().unwrap(), Default::default());
        std::fs::write(dir.path().join("requests.csv"), "latency_seconds,error\n9,timed out\n2,\n").unwrap();
        add_requests(dir.path(), &mut times);
        assert_eq!(times, [vec![], vec![], vec![2.0]]);
        assert_eq!(REQUEST_TIMES.map(|column| request_times(dir.path(), column)), times);
    }
}
