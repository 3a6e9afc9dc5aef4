//! `syncwise lsp`: checks the editor's text of a file when that is opened or saved, and answers from the latest check.

mod answers;
mod check;
mod documents;
mod transport;

pub use check::Settings;

use crate::terminal::say;
use crate::{Error, Result};
use check::Check;
use documents::{Document, Documents, path_of, saved_text};
use gen_lsp_types as lsp;
use lsp::{LspNotificationMethod as Notice, LspRequestMethod as Method, Uri};
use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::Scope;
use transport::{Incoming, send};

/// How the editor ended the session.
#[derive(PartialEq)]
pub enum Ending {
    AfterShutdown,
    Abrupt,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Serving,
    ShutDown,
}

struct Server<'scope, 'env> {
    /// Checks and answers take time, so each has a thread.
    threads: &'scope Scope<'scope, 'env>,
    settings: Arc<Settings>,
    phase: Phase,
    documents: Arc<Mutex<Documents>>,
    checks: HashMap<PathBuf, Arc<Check>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn serve(settings: Settings) -> Result<Ending> {
    std::thread::scope(|threads| {
        let mut server = Server {
            threads,
            settings: Arc::new(settings),
            phase: Phase::Starting,
            documents: Arc::default(),
            checks: HashMap::new(),
        };
        let served = server.run();
        server.checks.values().for_each(|check| check.cancel());
        served.map_err(|error| Error(format!("the connection to the editor failed: {error}")))?;
        Ok(if server.phase == Phase::ShutDown {
            Ending::AfterShutdown
        } else {
            Ending::Abrupt
        })
    })
}

fn capabilities() -> lsp::ServerCapabilities {
    let sync = lsp::TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(lsp::TextDocumentSyncKind::Incremental),
        save: Some(true.into()),
        ..Default::default()
    };
    let actions = lsp::CodeActionOptions {
        code_action_kinds: Some(vec![lsp::CodeActionKind::QuickFix]),
        ..Default::default()
    };
    lsp::ServerCapabilities {
        text_document_sync: Some(sync.into()),
        hover_provider: Some(true.into()),
        code_action_provider: Some(actions.into()),
        ..Default::default()
    }
}

/// A script may leave out what the protocol requires and this server never reads.
fn parameters<T: DeserializeOwned>(mut params: Value) -> serde_json::Result<T> {
    if let Some(document) = params
        .get_mut("textDocument")
        .and_then(Value::as_object_mut)
    {
        document.entry("languageId").or_insert("cuda".into());
        document.entry("version").or_insert(0.into());
    }
    if let Some(fields) = params.as_object_mut() {
        fields.insert("context".into(), json!(lsp::CodeActionContext::default()));
    }
    serde_json::from_value(params)
}

fn refuse(id: RequestId, code: ErrorCode, message: impl Into<String>) {
    send(Response::new_err(id, code as i32, message.into()));
}

fn publish(uri: &Uri, diagnostics: Vec<lsp::Diagnostic>) {
    let params = lsp::PublishDiagnosticsParams {
        uri: uri.clone(),
        version: None,
        diagnostics,
    };
    send(Notification::new(
        Notice::TextDocumentPublishDiagnostics.to_string(),
        params,
    ));
}

impl Server<'_, '_> {
    fn run(&mut self) -> std::io::Result<()> {
        let mut input = std::io::stdin().lock();
        loop {
            match transport::receive(&mut input)? {
                Incoming::End => return Ok(()),
                Incoming::Message(Message::Request(request)) => self.answer(request),
                Incoming::Message(Message::Notification(Notification { method, params })) => {
                    match Notice::from(method.as_str()) {
                        Notice::Exit => return Ok(()),
                        notice if self.phase == Phase::Serving => {
                            if let Err(error) = self.note(notice, params) {
                                say(&format!("syncwise: {method} is ignored: {error}"));
                            }
                        }
                        _ => {}
                    }
                }
                Incoming::Message(Message::Response(_)) | Incoming::Malformed => {}
            }
        }
    }

    fn answer(&mut self, Request { id, method, params }: Request) {
        match (self.phase, Method::from(method.as_str())) {
            (Phase::Starting, Method::Initialize) => {
                self.phase = Phase::Serving;
                send(Response::new_ok(
                    id,
                    lsp::InitializeResult {
                        capabilities: capabilities(),
                        server_info: None,
                    },
                ));
            }
            (Phase::Starting, _) => refuse(
                id,
                ErrorCode::ServerNotInitialized,
                "`initialize` must come first",
            ),
            (Phase::ShutDown, _) => refuse(
                id,
                ErrorCode::InvalidRequest,
                "only `exit` may follow `shutdown`",
            ),
            (Phase::Serving, Method::Initialize) => refuse(
                id,
                ErrorCode::InvalidRequest,
                "`initialize` may come only once",
            ),
            (Phase::Serving, Method::Shutdown) => {
                self.phase = Phase::ShutDown;
                self.checks.values().for_each(|check| check.cancel());
                send(Response::new_ok(id, ()));
            }
            (Phase::Serving, Method::TextDocumentHover) => {
                match parameters::<lsp::HoverParams>(params) {
                    Ok(lsp::HoverParams {
                        text_document_position_params: at,
                        ..
                    }) => {
                        self.answer_from_check(id, &at.text_document.uri, move |check, _| {
                            check.hover(at.position)
                        });
                    }
                    Err(error) => refuse(id, ErrorCode::InvalidParams, error.to_string()),
                }
            }
            (Phase::Serving, Method::TextDocumentCodeAction) => {
                match parameters::<lsp::CodeActionParams>(params) {
                    Ok(lsp::CodeActionParams {
                        text_document,
                        range,
                        ..
                    }) => {
                        self.answer_from_check(id, &text_document.uri, move |check, documents| {
                            check.code_actions(range, documents)
                        });
                    }
                    Err(error) => refuse(id, ErrorCode::InvalidParams, error.to_string()),
                }
            }
            (Phase::Serving, _) => refuse(
                id,
                ErrorCode::MethodNotFound,
                format!("{method} is not offered"),
            ),
        }
    }

    /// The answer is null if the document is no longer what was checked.
    fn answer_from_check<T: serde::Serialize>(
        &self,
        id: RequestId,
        uri: &Uri,
        answer: impl FnOnce(&Check, &Mutex<Documents>) -> Option<T> + Send + 'static,
    ) {
        let check = path_of(uri).and_then(|path| self.checks.get(&path).cloned());
        let check = check.filter(|check| check.is_current(&check.path, &lock(&self.documents)));
        let documents = self.documents.clone();
        self.threads.spawn(move || {
            send(Response::new_ok(
                id,
                check.and_then(|check| answer(&check, &documents)),
            ))
        });
    }

    fn note(&mut self, notice: Notice, mut params: Value) -> serde_json::Result<()> {
        let uri = serde_json::from_value(
            params
                .pointer("/textDocument/uri")
                .cloned()
                .unwrap_or_default(),
        );
        let Some(path) = uri.ok().as_ref().and_then(path_of) else {
            return Ok(());
        };
        match notice {
            Notice::TextDocumentDidOpen => {
                let text = &mut params["textDocument"]["text"];
                if text.is_null() {
                    *text = saved_text(&path).into();
                }
                let lsp::TextDocumentItem { uri, text, .. } =
                    parameters::<lsp::DidOpenTextDocumentParams>(params)?.text_document;
                lock(&self.documents).insert(
                    path.clone(),
                    Document {
                        uri,
                        text: text.into(),
                    },
                );
                self.start_check(path);
            }
            Notice::TextDocumentDidChange => {
                let changes =
                    parameters::<lsp::DidChangeTextDocumentParams>(params)?.content_changes;
                if let Some(document) = lock(&self.documents).get_mut(&path) {
                    changes
                        .into_iter()
                        .for_each(|change| document.apply(change));
                }
            }
            Notice::TextDocumentDidSave => {
                // After a save the disk holds the editor's text.
                let saved = parameters::<lsp::DidSaveTextDocumentParams>(params)?;
                if let Some(text) = saved.text.or_else(|| saved_text(&path)) {
                    let mut documents = lock(&self.documents);
                    let fresh = Document {
                        uri: saved.text_document.uri,
                        text: text.into(),
                    };
                    let document = documents
                        .entry(path.clone())
                        .or_insert_with(|| fresh.clone());
                    if document.source().text != fresh.source().text {
                        document.text = fresh.text;
                    }
                }
                self.start_check(path);
            }
            Notice::TextDocumentDidClose => {
                self.checks.remove(&path).inspect(|check| check.cancel());
                lock(&self.documents)
                    .remove(&path)
                    .inspect(|document| publish(&document.uri, Vec::new()));
            }
            _ => {}
        }
        Ok(())
    }

    fn start_check(&mut self, path: PathBuf) {
        let documents = lock(&self.documents).clone();
        let Some(uri) = documents.get(&path).map(|document| document.uri.clone()) else {
            return;
        };
        let check = Arc::new(Check::new(path.clone(), documents, self.settings.clone()));
        self.checks
            .insert(path, check.clone())
            .inspect(|older| older.cancel());
        self.threads.spawn(move || {
            let diagnostics = check.diagnostics();
            check.unless_cancelled(|| publish(&uri, diagnostics));
            check.repaired();
        });
    }
}
