//! `syncwise lsp`: checks a file when it is opened or saved, and answers from the latest check.

mod answers;
mod check;

pub use check::Settings;

use crate::{Error, Result};
use check::Check;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

struct Document {
    check: Arc<Check>,
    /// Its lines are still those that were checked.
    is_saved: bool,
}

struct Server {
    connection: Connection,
    settings: Arc<Settings>,
    documents: Mutex<HashMap<PathBuf, Document>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn document(params: &Value) -> Option<(&str, PathBuf)> {
    let uri = params["textDocument"]["uri"].as_str()?;
    let bytes = percent_encoding::percent_decode_str(uri.strip_prefix("file://")?).collect();
    let path = PathBuf::from(std::ffi::OsString::from_vec(bytes));
    Some((uri, path.canonicalize().unwrap_or(path)))
}

pub fn serve(settings: Settings) -> Result<()> {
    let failed =
        |error: lsp_server::ProtocolError| Error(format!("the editor broke the protocol: {error}"));
    let (connection, streams) = Connection::stdio();
    let sync = json!({ "openClose": true, "change": 2, "save": true });
    let capabilities = json!({ "textDocumentSync": sync, "hoverProvider": true, "codeActionProvider": { "codeActionKinds": ["quickfix"] } });
    connection.initialize(capabilities).map_err(failed)?;
    let server = Server {
        connection,
        settings: Arc::new(settings),
        documents: Mutex::default(),
    };
    std::thread::scope(|scope| {
        let server = &server;
        for message in &server.connection.receiver {
            match message {
                Message::Request(request) if request.method == "shutdown" => {
                    server.send(Response::new_ok(request.id, ()))
                }
                Message::Request(request) => drop(scope.spawn(|| server.answer(request))),
                Message::Notification(notice) if notice.method == "exit" => break,
                Message::Notification(notice) => drop(
                    server
                        .note(&notice)
                        .map(|check| scope.spawn(move || server.carry_out(&check))),
                ),
                Message::Response(_) => {}
            }
        }
        lock(&server.documents)
            .values()
            .for_each(|document| document.check.cancel());
    });
    drop(server);
    streams
        .join()
        .map_err(|error| Error(format!("the connection to the editor failed: {error}")))
}

impl Server {
    fn send(&self, message: impl Into<Message>) {
        let _ = self.connection.sender.send(message.into());
    }

    fn publish(&self, uri: &str, diagnostics: Vec<Value>) {
        self.send(Notification::new(
            "textDocument/publishDiagnostics".into(),
            json!({ "uri": uri, "diagnostics": diagnostics }),
        ));
    }

    fn carry_out(&self, check: &Check) {
        let diagnostics = check.diagnostics();
        check.unless_cancelled(|| self.publish(&check.uri, diagnostics));
        check.repaired();
    }

    /// Gives the check to start, if any.
    fn note(&self, notice: &Notification) -> Option<Arc<Check>> {
        let ((uri, path), mut documents) = (document(&notice.params)?, lock(&self.documents));
        match notice.method.strip_prefix("textDocument/")? {
            "didOpen" | "didSave" => {
                let check = Arc::new(Check::new(uri, path.clone(), self.settings.clone()));
                documents
                    .insert(
                        path,
                        Document {
                            check: check.clone(),
                            is_saved: true,
                        },
                    )
                    .inspect(|older| older.check.cancel());
                return Some(check);
            }
            "didChange" => documents.get_mut(&path)?.is_saved = false,
            "didClose" => {
                documents.remove(&path)?.check.cancel();
                self.publish(uri, Vec::new());
            }
            _ => {}
        }
        None
    }

    fn answer(&self, Request { id, method, params }: Request) {
        let is_saved = |path: &Path| {
            lock(&self.documents)
                .get(path)
                .is_none_or(|document| document.is_saved)
        };
        let check = document(&params)
            .filter(|(_, path)| is_saved(path))
            .and_then(|(_, path)| Some(lock(&self.documents).get(&path)?.check.clone()));
        let line =
            |position: &Value| (position["line"].as_u64().unwrap_or(0) as u32).saturating_add(1);
        let result = match method.as_str() {
            "textDocument/hover" => check.and_then(|check| check.hover(line(&params["position"]))),
            "textDocument/codeAction" => check.and_then(|check| {
                check.code_actions(
                    ["start", "end"].map(|side| line(&params["range"][side])),
                    is_saved,
                )
            }),
            _ => {
                return self.send(Response::new_err(
                    id,
                    ErrorCode::MethodNotFound as i32,
                    format!("{method} is not offered"),
                ));
            }
        };
        self.send(Response::new_ok(id, result));
    }
}
