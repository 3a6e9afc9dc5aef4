//! The editor server, over its standard input and output.

use crate::project::{MATMUL, Project, REDUCE, SCAN, items};
use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

const NAME: &str = "src/größe 1.cu";

struct Editor {
    project: Project,
    server: Child,
    replies: BufReader<ChildStdout>,
    uri: String,
}

impl Editor {
    fn open(project: Project) -> Editor {
        let text = project.text(NAME);
        let mut editor = Editor::start(project);
        editor.open_text(&text);
        editor
    }

    fn open_text(&mut self, text: &str) {
        let document = json!({ "uri": self.uri, "languageId": "cuda", "version": 1, "text": text });
        self.send(Notification::new(
            "textDocument/didOpen".into(),
            json!({ "textDocument": document }),
        ));
    }

    fn start(project: Project) -> Editor {
        let mut server = project
            .command(&["lsp", "--stdio"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let uri = format!(
            "file://{}gr%C3%B6%C3%9Fe%201.cu",
            project.path("src/").display()
        );
        let mut editor = Editor {
            replies: BufReader::new(server.stdout.take().unwrap()),
            server,
            project,
            uri,
        };
        assert_eq!(
            editor.ask("initialize", json!({ "capabilities": {} }))["capabilities"]["hoverProvider"],
            true
        );
        editor.tell("initialized");
        editor
    }

    fn send(&mut self, message: impl Into<Message>) {
        message
            .into()
            .write(self.server.stdin.as_mut().unwrap())
            .unwrap();
    }

    fn next(&mut self) -> Value {
        let mut header = String::new();
        while !header.ends_with("\r\n\r\n") {
            assert_ne!(self.replies.read_line(&mut header).unwrap(), 0);
        }
        let mut body = vec![0; header["Content-Length:".len()..].trim().parse().unwrap()];
        self.replies.read_exact(&mut body).unwrap();
        serde_json::from_slice(&body).unwrap()
    }

    fn tell(&mut self, method: &str) {
        self.send(Notification::new(
            method.into(),
            json!({ "textDocument": { "uri": self.uri } }),
        ));
    }

    fn send_bytes(&mut self, bytes: &str) {
        self.server
            .stdin
            .as_mut()
            .unwrap()
            .write_all(bytes.as_bytes())
            .unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.response(method, params)["result"].take()
    }

    fn response(&mut self, method: &str, mut params: Value) -> Value {
        params["textDocument"] = json!({ "uri": self.uri });
        self.send(Request::new(1.into(), method.into(), params));
        self.next()
    }

    fn save(&mut self, text: &str) {
        self.project.write(NAME, text);
        self.tell("textDocument/didSave");
    }

    fn diagnostics(&mut self) -> Vec<Value> {
        let params = self.next()["params"].take();
        assert_eq!(params["uri"], self.uri);
        items(&params["diagnostics"]).to_vec()
    }

    fn quit(mut self) {
        self.ask("shutdown", json!({}));
        self.tell("exit");
        assert!(self.server.wait().unwrap().success());
    }
}

fn applied(text: &str, edits: &Value) -> String {
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    for edit in items(edits).iter().rev() {
        let [start, end] =
            ["start", "end"].map(|side| edit["range"][side]["line"].as_u64().unwrap() as usize);
        lines.splice(start..end, [edit["newText"].as_str().unwrap()]);
    }
    lines.concat()
}

#[test]
fn an_unsaved_buffer_is_what_is_checked_and_repaired() {
    let buffer = format!("// one\n// two\n{MATMUL}");
    let expected = buffer.replace("[x];\n  }", "[x];\n    __syncthreads();\n  }");
    for form in ["file://localhost/", "file:/"] {
        let mut editor = Editor::start(Project::with(NAME, REDUCE));
        editor.uri = editor.uri.replace("file:///", form);
        editor.open_text(&buffer);
        let place = json!({ "range": editor.diagnostics()[0]["range"] });
        let actions = editor.ask("textDocument/codeAction", place);
        assert_eq!(
            applied(&buffer, &actions[0]["edit"]["changes"][&editor.uri]),
            expected
        );
        editor.quit();
    }
}

#[test]
fn bad_messages_get_errors_and_the_server_goes_on() {
    let mut editor = Editor::start(Project::new());
    for (bytes, code) in [
        ("Content-Length: 5\r\n\r\n{oops", -32700),
        ("Content-Length: 2\r\n\r\n[]", -32600),
        ("Content-Length: 99999999999999\r\n\r\n", -32700),
        ("Content-Type: text\r\n\r\n{}", -32700),
    ] {
        editor.send_bytes(bytes);
        let reply = editor.next();
        assert!(
            reply["error"]["code"] == code && reply["id"].is_null(),
            "{bytes}: {reply}"
        );
    }
    assert_eq!(
        editor.response("textDocument/hover", json!({}))["error"]["code"],
        -32602
    );
    assert_eq!(
        editor.response("textDocument/rename", json!({}))["error"]["code"],
        -32601
    );
    editor.quit();
}

#[test]
fn only_exit_may_follow_shutdown_and_it_must_not_come_first() {
    let mut editor = Editor::start(Project::new());
    editor.ask("shutdown", json!({}));
    assert_eq!(
        editor.response("textDocument/hover", json!({}))["error"]["code"],
        -32600
    );
    editor.quit();

    let mut editor = Editor::start(Project::new());
    editor.tell("exit");
    assert_eq!(editor.server.wait().unwrap().code(), Some(1));
}

#[test]
fn diagnostics_hover_and_a_repair() {
    let source = SCAN.replacen(
        "      __syncthreads();",
        "      /* é😀 */ __syncthreads();",
        1,
    );
    let mut editor = Editor::open(Project::with(NAME, &source));
    let diagnostic = editor.diagnostics().remove(0);
    assert_eq!(diagnostic["code"], "divergent-barrier");
    assert_eq!(
        diagnostic["range"],
        json!({ "start": { "line": 7, "character": 16 }, "end": { "line": 7, "character": 31 } })
    );
    assert!(
        items(&diagnostic["relatedInformation"])
            .iter()
            .any(|at| at["location"]["range"]["start"]["line"] == 5
                && at["location"]["uri"] == editor.uri)
    );

    let hover = editor.ask(
        "textDocument/hover",
        json!({ "position": { "line": 5, "character": 8 } }),
    );
    assert!(
        hover["contents"]["value"]
            .as_str()
            .unwrap()
            .contains("may differ from thread to thread")
    );

    let place = json!({ "range": diagnostic["range"] });
    let actions = editor.ask("textDocument/codeAction", place.clone());
    let repaired = applied(&source, &actions[0]["edit"]["changes"][&editor.uri]);
    let start = json!({ "line": 0, "character": 0 });
    let change = json!({ "range": { "start": start, "end": start }, "text": "\n" });
    let document = json!({ "uri": editor.uri, "version": 2 });
    let params = json!({ "textDocument": document, "contentChanges": [change] });
    editor.send(Notification::new("textDocument/didChange".into(), params));
    assert_eq!(editor.ask("textDocument/codeAction", place), Value::Null);
    editor.save(&repaired);
    assert!(editor.diagnostics().is_empty() && repaired.contains("é😀"));
    editor.quit();
}

#[test]
fn a_compile_error_is_a_diagnostic_and_a_newer_save_cancels() {
    let project = Project::with(NAME, "\n__global__ void k() { KNOWN; unknown; }");
    project.write(
        "build/compile_commands.json",
        json!([{ "directory": project.path(""), "file": NAME, "command": "nvcc -DKNOWN=0" }])
            .to_string(),
    );
    assert!(
        project
            .tool("mkfifo", &["src/never.h"])
            .status()
            .unwrap()
            .success()
    );
    let mut editor = Editor::open(project);
    let error = editor.diagnostics().remove(0);
    let message = error["message"].as_str().unwrap();
    assert!(
        error["range"]["start"]["line"] == 1
            && message.contains("\"unknown\"")
            && !message.contains("\"KNOWN\""),
        "{error}"
    );

    editor.save("#include \"never.h\"");
    let _held_open = std::fs::File::options()
        .write(true)
        .open(editor.project.path("src/never.h"))
        .unwrap();
    editor.save(REDUCE);
    assert!(editor.diagnostics().is_empty());
    editor.quit();
}
