//! The network fronts of acpd: ACP over HTTP and WebSocket, REST and the console.
