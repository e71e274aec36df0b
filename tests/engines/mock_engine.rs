//! A server that stands in for any engine, with known timing and the quirks of real ones.
//!
//! It needs only `rustc`, so that tests and benches can build it as a program of its own. It takes
//! its port from `--port` or `OLLAMA_HOST`, and the rest from variables:
//!
//! - `MOCK_TTFT_MS`, `MOCK_ITL_MS`: the time to the first chunk, and between chunks
//! - `MOCK_SPIN_MS`: how much of each wait is spun, since a sleep ends up to a millisecond late
//! - `MOCK_LOAD_MS`: how long it loads before it listens
//! - `MOCK_SLOTS`: the most requests that it answers at once; the others queue in order
//! - `MOCK_BATCH`: it answers only once this many requests are waiting
//! - `MOCK_QUIRKS`: words out of those that `quirk` is asked for below
//! - `MOCK_KEY`: the API key that it demands
//! - `MOCK_LOG`: a file that gets a line per request
//! - `MOCK_VERSION_FILE`: holds its version
//!
//! A prompt makes its own request go wrong by containing `!error`, `!cut` and the like.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Barrier, Condvar, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

/// A prompt counts a token for each word, but all short ones count alike, so that totals are round.
const SHORT_PROMPT_WORDS: usize = 32;
const SHORT_PROMPT_TOKENS: usize = 10;
const CONTEXT_TOKENS: usize = 512;

/// The words of every prompt since the cache was last cleared.
static CACHE: Mutex<Vec<Vec<String>>> = Mutex::new(Vec::new());
static QUERIED_TOKENS: AtomicUsize = AtomicUsize::new(0);
static CACHED_TOKENS: AtomicUsize = AtomicUsize::new(0);
static QUEUE: Mutex<Queue> = Mutex::new(Queue { arrived: 0, started: 0, ended: 0 });
static SLOT_FREED: Condvar = Condvar::new();

/// Counts of requests.
#[derive(Clone, Copy)]
struct Queue {
    arrived: usize,
    started: usize,
    ended: usize,
}

/// Held while a request is being answered.
struct Slot;

impl Slot {
    /// Also returns whether the request had to wait.
    fn take() -> (Self, bool) {
        let slots = env::var("MOCK_SLOTS").map_or(usize::MAX, |slots| slots.parse().unwrap());
        let slots = if quirk("one-slot") { 1 } else { slots };
        let mut queue = QUEUE.lock().unwrap();
        let place = queue.arrived;
        queue.arrived += 1;
        let must_wait = |queue: &mut Queue| place.saturating_sub(queue.ended) >= slots;
        let waited = must_wait(&mut queue);
        SLOT_FREED.wait_while(queue, must_wait).unwrap().started += 1;
        (Self, waited)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        QUEUE.lock().unwrap().ended += 1;
        SLOT_FREED.notify_all();
    }
}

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
    thread::sleep(milliseconds("MOCK_LOAD_MS"));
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
                let location = if status == 308 { "Location: /moved/v1/chat/completions\r\n" } else { "" };
                let head = format!("HTTP/1.1 {status} Mock\r\n{location}Content-Type: application/json");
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
        "/metrics" if !quirk("no-metrics") => Some((200, metrics_page())),
        "/reset_prefix_cache" | "/flush_cache" => {
            CACHE.lock().unwrap().clear();
            Some((200, "{}".into()))
        }
        path if !path.ends_with("/completions") => error(404, "not found"),
        _ if quirk("redirects") => Some((308, String::new())),
        _ if request.body.contains("!500") || quirk("refuse-all") => {
            error(500, &format!("=overloaded {}", request.authorization))
        }
        _ if quirk("refuse-first") && !ASKED.swap(true, Ordering::Relaxed) => error(500, "not yet"),
        _ if request.body.contains("!plain") => Some((200, r#"{"choices": [{"text": "whole"}]}"#.into())),
        _ => None,
    }
}

/// In vLLM's names, or with a quirk in SGLang's or llama.cpp's. Each running request fills a tenth of
/// the cache, and each one that has ended counts as a preemption.
fn metrics_page() -> String {
    let Queue { arrived, started, ended } = *QUEUE.lock().unwrap();
    let (running, waiting) = ((started - ended) as f64, (arrived - started) as f64);
    let (usage, preemptions) = ((running / 10.0).min(1.0), 1000.0 + ended as f64);
    let samples = if quirk("llama-metrics") {
        vec![("llamacpp:requests_processing", running), ("llamacpp:requests_deferred", waiting)]
    } else if quirk("sglang-metrics") {
        vec![
            ("sglang:num_running_reqs", running),
            ("sglang:num_queue_reqs", waiting),
            ("sglang:token_usage", usage),
            ("sglang:num_retracted_requests_total", preemptions),
        ]
    } else {
        vec![
            ("vllm:num_requests_running", running),
            ("vllm:num_requests_waiting", waiting),
            ("vllm:num_requests_waiting_by_reason", waiting),
            ("vllm:kv_cache_usage_perc", usage),
            ("vllm:num_preemptions_total", preemptions),
            ("vllm:prefix_cache_queries_total", QUERIED_TOKENS.load(Ordering::Relaxed) as f64),
            ("vllm:prefix_cache_hits_total", CACHED_TOKENS.load(Ordering::Relaxed) as f64),
        ]
    };
    let labels = if quirk("llama-metrics") { "" } else { r#"{engine="0",model_name="listed-first"}"# };
    samples.iter().map(|(name, value)| format!("# HELP {name} Mock.\n{name}{labels} {value:?}\n")).collect()
}

/// The words of every message, in order.
fn prompt_words(body: &str) -> impl Iterator<Item = &str> {
    let pieces = body.split('"');
    let after_key = pieces.clone().zip(pieces.clone().skip(1)).zip(pieces.skip(2));
    let texts = after_key
        .filter(|((key, colon), _)| matches!(*key, "content" | "text" | "prompt") && colon.trim() == ":");
    texts.flat_map(|(_, text)| text.split("\\n")).flat_map(str::split_ascii_whitespace)
}

/// The tokens of the prompt, and how many of them were cached.
fn count_input(body: &str) -> (usize, usize) {
    let words = prompt_words(body).count();
    let tokens = if words <= SHORT_PROMPT_WORDS { SHORT_PROMPT_TOKENS } else { words };
    let tokens = if quirk("cuts-prompts") { tokens.min(CONTEXT_TOKENS) } else { tokens };
    let mut cached = if quirk("cached") { 4 } else { 0 };
    if quirk("prefix-cache") {
        let words: Vec<String> = prompt_words(body).map(String::from).collect();
        let shared = |earlier: &Vec<String>| earlier.iter().zip(&words).take_while(|(a, b)| a == b).count();
        let mut cache = CACHE.lock().unwrap();
        cached = cache.iter().map(shared).max().unwrap_or(0).min(tokens);
        cache.push(words);
    }
    QUERIED_TOKENS.fetch_add(tokens, Ordering::Relaxed);
    CACHED_TOKENS.fetch_add(cached, Ordering::Relaxed);
    (tokens, cached)
}

fn tokens_wanted(body: &str) -> usize {
    let after = ["\"max_tokens\":", "\"max_completion_tokens\":"].iter().find_map(|key| body.split_once(key));
    let digits = after.unwrap().1.trim_start().split(|c: char| !c.is_ascii_digit()).next();
    digits.unwrap().parse().unwrap()
}

struct Events<'a> {
    stream: &'a mut TcpStream,
    is_chat: bool,
    input_tokens: usize,
    cached_tokens: usize,
}

impl Events<'_> {
    fn send(&mut self, data: &str) -> io::Result<()> {
        let event = if quirk("crlf") {
            format!(": ping\r\n\r\ndata:{data}\r\n\r\n")
        } else {
            format!("data: {data}\n\n")
        };
        self.write(&event).or_else(|error| if quirk("finishes-abandoned") { Ok(()) } else { Err(error) })
    }

    fn write(&mut self, event: &str) -> io::Result<()> {
        // Each piece of HTTP's chunked encoding reaches the client as a read of its own.
        for piece in event.as_bytes().chunks(if quirk("byte-by-byte") { 1 } else { event.len() }) {
            self.stream.write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat())?;
        }
        Ok(())
    }

    fn chunk(&mut self, choices: &str, tokens: Option<usize>) -> io::Result<()> {
        let usage = tokens.filter(|_| !quirk("no-usage")).map_or("null".into(), |tokens| {
            let (input, cached) = (self.input_tokens, self.cached_tokens);
            let details = if quirk("no-cache-report") {
                "null".into()
            } else {
                format!(r#"{{"cached_tokens":{cached}}}"#)
            };
            let counts = format!(r#""prompt_tokens":{input},"completion_tokens":{tokens}"#);
            format!(r#"{{{counts},"total_tokens":{},"prompt_tokens_details":{details}}}"#, input + tokens)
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
    stream.write_all(
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
    )?;
    let (input_tokens, cached_tokens) = count_input(&request.body);
    let mut events = Events { stream, is_chat: request.path.contains("chat"), input_tokens, cached_tokens };
    if events.is_chat && !quirk("no-role") {
        events.choice("role", "assistant", "null", None)?;
    }
    BATCH.wait();
    let (slot, waited) = Slot::take();
    let first_at = if waited { Instant::now() } else { request.received } + milliseconds("MOCK_TTFT_MS");
    let stops_after =
        [("!short", 2), ("!empty", 0)].into_iter().find(|(word, _)| request.body.contains(word));
    let tokens = stops_after.map_or_else(|| tokens_wanted(&request.body), |(_, tokens)| tokens);
    if quirk("prints-requests") {
        eprintln!("answering with {tokens}");
    }
    let (gap, spin) = (milliseconds("MOCK_ITL_MS"), milliseconds("MOCK_SPIN_MS"));
    let counts_along = quirk("usage-always") || request.body.contains("continuous_usage_stats");
    let mut sent = 0;
    for (chunk, (size, due_after)) in chunks(tokens).into_iter().enumerate() {
        let due = first_at + gap * due_after as u32;
        thread::sleep(due.saturating_duration_since(Instant::now() + spin));
        while Instant::now() < due {}
        sent += size;
        let field = if quirk("reasoning") && chunk == 0 { "reasoning_content" } else { "content" };
        let has_text = !(quirk("textless-tokens") && chunk % 2 == 1);
        if has_text || counts_along {
            let text = " né".repeat(if has_text { size } else { 0 });
            events.choice(field, &text, "null", counts_along.then_some(sent))?;
        }
        if chunk == 0 && goes_wrong(&request.body, &mut events)? {
            return events.end();
        }
    }
    if quirk("finishes-abandoned") {
        log(&format!("ANSWERED {tokens}"));
    }
    drop(slot);
    finish(&mut events, if stops_after.is_some() { "\"stop\"" } else { "\"length\"" }, tokens)
}

/// The tokens of each chunk, and how many gaps after the first token it is sent.
fn chunks(tokens: usize) -> Vec<(usize, usize)> {
    if quirk("pairs") {
        (0..tokens / 2).map(|chunk| (2, chunk)).collect()
    } else if quirk("first-chunk-of-16") {
        [(16, 15)].into_iter().chain((16..tokens).map(|token| (1, token))).collect()
    } else if quirk("holds-chunks") {
        vec![(1, tokens - 1); tokens]
    } else {
        (0..tokens).map(|token| (1, token)).collect()
    }
}

fn goes_wrong(body: &str, events: &mut Events) -> io::Result<bool> {
    let marker = body.split_once('!').and_then(|(_, rest)| rest.split(|c: char| !c.is_alphabetic()).next());
    match marker {
        Some("error") => {
            events.send(r#"{"error": {"message": "the sampler broke"}}"#)?;
            events.send("[DONE]")?;
        }
        Some("field") => {
            events.write("error: {\"message\": \"decode failed\"}\n\n")?;
            events.send("[DONE]")?;
        }
        Some("bare") => {
            events.write("{\"error\": {\"message\": \"runner stopped\"}}\n")?;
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
