//! Messages over standard input and output.
//!
//! `lsp_server`'s own reader ends the connection at a malformed message, and allocates whatever length a header claims.

use lsp_server::{ErrorCode, Message};
use serde_json::{Value, json};
use std::io::{self, BufRead, Read, Write};

const MAX_MESSAGE_BYTES: u64 = 1 << 28;
const MAX_HEADER_BYTES: u64 = 1 << 20;
const LENGTH_HEADER: &str = "content-length:";

pub enum Incoming {
    Message(Message),
    /// It has been answered with an error.
    Malformed,
    End,
}

pub fn send(message: impl Into<Message>) {
    // If the editor has gone, the reader finds out.
    let _ = message.into().write(&mut io::stdout().lock());
}

/// `lsp_server`'s responses cannot have the null id that this needs.
fn reject(id: &Value, code: ErrorCode, message: &str) -> Incoming {
    let body =
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code as i32, "message": message } })
            .to_string();
    let mut output = io::stdout().lock();
    let _ = write!(output, "Content-Length: {}\r\n\r\n{body}", body.len())
        .and_then(|()| output.flush());
    Incoming::Malformed
}

/// `None` at the end of the input, and otherwise the length that the headers give, if they give one.
fn read_headers(input: &mut impl BufRead) -> io::Result<Option<Option<String>>> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        if input.take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(line.trim_ascii()).to_ascii_lowercase();
        if line.is_empty() {
            return Ok(Some(length));
        }
        // The body of a message whose length was wrong may stand before it.
        if let Some((_, value)) = line.rsplit_once(LENGTH_HEADER) {
            length = Some(value.trim().to_string());
        }
    }
}

pub fn receive(input: &mut impl BufRead) -> io::Result<Incoming> {
    let Some(length) = read_headers(input)? else {
        return Ok(Incoming::End);
    };
    let Some(length) = length
        .and_then(|text| text.parse().ok())
        .filter(|&length| length <= MAX_MESSAGE_BYTES)
    else {
        return Ok(reject(
            &Value::Null,
            ErrorCode::ParseError,
            "a message needs a Content-Length of at most 256 MiB",
        ));
    };
    let mut body = Vec::new();
    if input.take(length).read_to_end(&mut body)? < length as usize {
        return Ok(Incoming::End);
    }
    let value: Value = match serde_json::from_slice(&body) {
        Ok(value) => value,
        Err(error) => {
            return Ok(reject(
                &Value::Null,
                ErrorCode::ParseError,
                &format!("the message is not JSON: {error}"),
            ));
        }
    };
    let id = value.get("id").cloned().unwrap_or_default();
    Ok(match serde_json::from_value(value) {
        Ok(message) if id.is_null() || !matches!(message, Message::Notification(_)) => {
            Incoming::Message(message)
        }
        _ => reject(
            &id,
            ErrorCode::InvalidRequest,
            "the message is no request, response or notification",
        ),
    })
}
