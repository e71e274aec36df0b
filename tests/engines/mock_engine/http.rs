//! Reads a request off a connection.

use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpStream;
use std::time::Instant;

pub struct HttpRequest {
    pub method: String,
    pub path: String,
    pub authorization: String,
    pub body: String,
    pub received: Instant,
}

pub fn read_request(reader: &mut BufReader<TcpStream>) -> io::Result<HttpRequest> {
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut first = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(String::from);
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(HttpRequest {
        method: first.next().unwrap(),
        path: first.next().unwrap(),
        authorization: header("authorization").unwrap_or_default(),
        body: String::from_utf8_lossy(&body).into_owned(),
        received: Instant::now(),
    })
}
