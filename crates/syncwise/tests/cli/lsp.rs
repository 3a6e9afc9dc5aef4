//! The editor server, over its standard input and output.

use crate::project::{Project, REDUCE, SCAN, items};
use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};
use std::io::BufReader;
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
        editor.tell("textDocument/didOpen");
        editor
    }

    fn send(&mut self, message: impl Into<Message>) {
        message
            .into()
            .write(self.server.stdin.as_mut().unwrap())
            .unwrap();
    }

    fn next(&mut self) -> Value {
        json!(Message::read(&mut self.replies).unwrap().unwrap())
    }

    fn tell(&mut self, method: &str) {
        self.send(Notification::new(
            method.into(),
            json!({ "textDocument": { "uri": self.uri } }),
        ));
    }

    fn ask(&mut self, method: &str, mut params: Value) -> Value {
        params["textDocument"] = json!({ "uri": self.uri });
        self.send(Request::new(1.into(), method.into(), params));
        self.next()["result"].take()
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
    let mut lines: Vec<&str> = source.split_inclusive('\n').collect();
    for edit in items(&actions[0]["edit"]["changes"][&editor.uri])
        .iter()
        .rev()
    {
        let [start, end] =
            ["start", "end"].map(|side| edit["range"][side]["line"].as_u64().unwrap() as usize);
        lines.splice(start..end, [edit["newText"].as_str().unwrap()]);
    }
    editor.tell("textDocument/didChange");
    assert_eq!(editor.ask("textDocument/codeAction", place), Value::Null);
    editor.save(&lines.concat());
    assert!(editor.diagnostics().is_empty() && lines.concat().contains("é😀"));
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
