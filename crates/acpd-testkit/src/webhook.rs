//! The other end of `--notify-url`, or a push service.

use crate::within;
use std::collections::HashMap;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// It accepts a post only when it is asked for the next, so until then it is an endpoint that hangs.
pub struct Webhook {
    pub url: String,
    listener: TcpListener,
}

/// A request that has not been answered.
pub struct Post {
    pub path: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
    socket: BufReader<TcpStream>,
}

impl Webhook {
    pub async fn start() -> Webhook {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Webhook { url: format!("http://{}/secret-topic", listener.local_addr().unwrap()), listener }
    }

    pub async fn next(&self) -> Post {
        within("a notification", async {
            let (mut socket, mut head) = (BufReader::new(self.listener.accept().await.unwrap().0), String::new());
            while socket.read_line(&mut head).await.unwrap() > "\r\n".len() {}
            let headers = head.lines().filter_map(|line| line.split_once(": "));
            let headers: HashMap<_, String> =
                headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
            let mut body = vec![0; headers["content-length"].parse().unwrap()];
            socket.read_exact(&mut body).await.unwrap();
            let path = head.split(' ').nth(1).unwrap().into();
            Post { path, headers, body: String::from_utf8_lossy(&body).into(), socket }
        })
        .await
    }
}

impl Post {
    /// Gives the body as JSON, or `null`.
    pub async fn answer(mut self, status: u16) -> serde_json::Value {
        let response = format!("HTTP/1.1 {status} Any\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n");
        self.socket.write_all(response.as_bytes()).await.unwrap();
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}
