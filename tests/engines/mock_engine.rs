//! A server that stands in for any engine, with known timing and the quirks of real ones.
//!
//! It needs only `rustc`, so that tests and benches can build it as a program of its own. It takes
//! its port from `--port` or `OLLAMA_HOST`, and the rest from variables:
//!
//! - `MOCK_TTFT_MS`, `MOCK_ITL_MS`: the time to the first chunk, and between chunks
//! - `MOCK_SPIN_MS`: how much of each wait is spun, since a sleep ends up to a millisecond late
//! - `MOCK_BATCH`: it answers only once this many requests are waiting
//! - `MOCK_QUIRKS`: words out of those that `quirk` is asked for below
//! - `MOCK_KEY`: the API key that it demands
//! - `MOCK_LOG`: a file that gets a line per request
//! - `MOCK_VERSION_FILE`: holds its version
//!
//! A prompt makes its own request go wrong by containing `!error`, `!cut` and the like.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

const INPUT_TOKENS: usize = 10;

fn quirk(name: &str) -> bool {
    static QUIRKS: LazyLock<String> = LazyLock::new(|| env::var("MOCK_QUIRKS").unwrap_or_default());
    QUIRKS.split(' ').any(|word| word == name)
}

fn milliseconds(name: &str) -> Duration {
    Duration::from_millis(env::var(name).map_or(0, |ms| ms.parse().unwrap()))
}

fn log(line: &str) {
    if let Ok(path) = env::var("MOCK_LOG") {
        let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

fn hang() -> ! {
    loop {
        thread::park();
    }
}

pub fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    let after = |flag: &str| args.iter().skip_while(|word| *word != flag).nth(1).cloned();
    if args == ["version"] {
        return println!("7.7");
    }
    log(&format!("PID {}", process::id()));
    log(&format!("ARGS {}", args.join(" ")));
    if let Some(file) = after("--extra_llm_api_options") {
        log(&format!("OPTIONS {}", fs::read_to_string(file).unwrap().trim()));
    }
    eprintln!("loading weights; key {:?}", env::var("MOCK_KEY").ok());
    let address =
        env::var("OLLAMA_HOST").unwrap_or_else(|_| format!("127.0.0.1:{}", after("--port").unwrap()));
    let listener = TcpListener::bind(address).unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    // Several threads accept, so that a burst of connections does not overflow the queue.
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for stream in listener.incoming().flatten() {
                    thread::spawn(|| serve(stream));
                }
            });
        }
    });
}

struct Request {
    method: String,
    path: String,
    authorization: String,
    body: String,
    received: Instant,
}

fn read_request(reader: &mut BufReader<TcpStream>) -> io::Result<Request> {
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut first = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(String::from);
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(Request {
        method: first.next().unwrap(),
        path: first.next().unwrap(),
        authorization: header("authorization").unwrap_or_default(),
        body: String::from_utf8_lossy(&body).into_owned(),
        received: Instant::now(),
    })
}

fn serve(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let request = read_request(&mut reader)?;
        log(&format!("{} {} {}", request.method, request.path, request.body));
        if request.body.contains("!drop") {
            return Ok(());
        }
        match plain_reply(&request) {
            Some((status, body)) => {
                let head = format!("HTTP/1.1 {status} Mock\r\nContent-Type: application/json");
                stream.write_all(
                    format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
                )?;
            }
            None if quirk("closes-unannounced") => {
                generate(&request, &mut stream)?;
                return reader.fill_buf().map(drop);
            }
            None => generate(&request, &mut stream)?,
        }
    }
}

/// None where the reply is a stream.
fn plain_reply(request: &Request) -> Option<(u16, String)> {
    static ASKED: AtomicBool = AtomicBool::new(false);
    let error = |status, message: &str| Some((status, format!(r#"{{"error": {{"message": "{message}"}}}}"#)));
    if env::var("MOCK_KEY").is_ok_and(|key| request.authorization != format!("Bearer {key}")) {
        return error(401, &format!("wrong key: {}", request.authorization));
    }
    let version =
        || env::var("MOCK_VERSION_FILE").map_or("1.0".into(), |file| fs::read_to_string(file).unwrap());
    match request.path.as_str() {
        _ if quirk("never-ready") => error(503, "Loading model"),
        "/v1/models" => Some((200, r#"{"data": [{"id": "listed-first"}, {"id": "second"}]}"#.into())),
        "/props" => Some((200, format!(r#"{{"build_info": "{}"}}"#, version().trim()))),
        "/version" | "/server_info" | "/api/version" => {
            Some((200, format!(r#"{{"version": "{}"}}"#, version().trim())))
        }
        "/health" | "/api/pull" | "/api/create" | "/api/generate" => Some((200, "{}".into())),
        path if !path.ends_with("/completions") => error(404, "not found"),
        _ if request.body.contains("!500") || quirk("refuse-all") => {
            error(500, &format!("=overloaded {}", request.authorization))
        }
        _ if quirk("refuse-first") && !ASKED.swap(true, Ordering::Relaxed) => error(500, "not yet"),
        _ if request.body.contains("!plain") => Some((200, r#"{"choices": [{"text": "whole"}]}"#.into())),
        _ => None,
    }
}

fn tokens_wanted(body: &str) -> usize {
    let after = ["\"max_tokens\":", "\"max_completion_tokens\":"].iter().find_map(|key| body.split_once(key));
    let digits = after.unwrap().1.trim_start().split(|c: char| !c.is_ascii_digit()).next();
    digits.unwrap().parse().unwrap()
}

struct Events<'a> {
    stream: &'a mut TcpStream,
    is_chat: bool,
}

impl Events<'_> {
    fn send(&mut self, data: &str) -> io::Result<()> {
        let event = if quirk("crlf") {
            format!(": ping\r\n\r\ndata:{data}\r\n\r\n")
        } else {
            format!("data: {data}\n\n")
        };
        // Each piece of HTTP's chunked encoding reaches the client as a read of its own.
        for piece in event.as_bytes().chunks(if quirk("byte-by-byte") { 1 } else { event.len() }) {
            self.stream.write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat())?;
        }
        Ok(())
    }

    fn chunk(&mut self, choices: &str, tokens: Option<usize>) -> io::Result<()> {
        let usage = tokens.filter(|_| !quirk("no-usage")).map_or("null".into(), |tokens| {
            let details = format!(r#"{{"cached_tokens":{}}}"#, if quirk("cached") { 4 } else { 0 });
            let counts = format!(r#""prompt_tokens":{INPUT_TOKENS},"completion_tokens":{tokens}"#);
            format!(
                r#"{{{counts},"total_tokens":{},"prompt_tokens_details":{details}}}"#,
                INPUT_TOKENS + tokens
            )
        });
        let object = if self.is_chat { "chat.completion.chunk" } else { "text_completion" };
        let about = format!(r#""id":"mock-1","object":"{object}","created":1,"model":"listed-first""#);
        self.send(&format!(r#"{{{about},"choices":[{choices}],"usage":{usage}}}"#))
    }

    fn choice(&mut self, field: &str, text: &str, finish: &str, tokens: Option<usize>) -> io::Result<()> {
        let output = if self.is_chat {
            format!(r#""delta":{{"{field}":"{text}"}}"#)
        } else {
            format!(r#""text":"{text}""#)
        };
        self.chunk(&format!(r#"{{"index":0,{output},"finish_reason":{finish}}}"#), tokens)
    }

    fn end(&mut self) -> io::Result<()> {
        self.stream.write_all(b"0\r\n\r\n")
    }
}

fn generate(request: &Request, stream: &mut TcpStream) -> io::Result<()> {
    static BATCH: LazyLock<Barrier> =
        LazyLock::new(|| Barrier::new(env::var("MOCK_BATCH").map_or(1, |size| size.parse().unwrap())));
    static ONLY_SLOT: Mutex<()> = Mutex::new(());
    stream.write_all(
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
    )?;
    let mut events = Events { stream, is_chat: request.path.contains("chat") };
    if events.is_chat && !quirk("no-role") {
        events.choice("role", "assistant", "null", None)?;
    }
    BATCH.wait();
    let slot = quirk("one-slot").then(|| ONLY_SLOT.lock());
    let first_at =
        if slot.is_some() { Instant::now() } else { request.received } + milliseconds("MOCK_TTFT_MS");
    let is_short = request.body.contains("!short");
    let tokens = if is_short { 2 } else { tokens_wanted(&request.body) };
    let (per_chunk, gap) = (if quirk("pairs") { 2 } else { 1 }, milliseconds("MOCK_ITL_MS"));
    let spin = milliseconds("MOCK_SPIN_MS");
    for chunk in 0..tokens / per_chunk {
        let due = first_at + gap * chunk as u32;
        thread::sleep(due.saturating_duration_since(Instant::now() + spin));
        while Instant::now() < due {}
        let field = if quirk("reasoning") && chunk == 0 { "reasoning_content" } else { "content" };
        let so_far = quirk("usage-always").then_some((chunk + 1) * per_chunk);
        events.choice(field, &" né".repeat(per_chunk), "null", so_far)?;
        if chunk == 0 && goes_wrong(&request.body, &mut events)? {
            return events.end();
        }
    }
    finish(&mut events, if is_short { "\"stop\"" } else { "\"length\"" }, tokens)
}

fn goes_wrong(body: &str, events: &mut Events) -> io::Result<bool> {
    let marker = body.split_once('!').and_then(|(_, rest)| rest.split(|c: char| !c.is_alphabetic()).next());
    match marker {
        Some("error") => {
            events.send(r#"{"error": {"message": "the sampler broke"}}"#)?;
            events.send("[DONE]")?;
        }
        Some("end") => {}
        Some("cut") => return Err(io::ErrorKind::ConnectionAborted.into()),
        Some("hang") => hang(),
        Some("die") => {
            eprintln!("RuntimeError: CUDA out of memory{}", "\n  in a long traceback".repeat(30));
            process::exit(9);
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn finish(events: &mut Events, reason: &str, tokens: usize) -> io::Result<()> {
    let on_finish = quirk("usage-on-finish") || quirk("usage-always");
    events.choice("content", "", reason, on_finish.then_some(tokens))?;
    if !on_finish {
        events.chunk("", Some(tokens))?;
    }
    if !quirk("no-done") {
        events.send("[DONE]")?;
    }
    if quirk("stays-open") {
        hang();
    }
    events.end()
}
