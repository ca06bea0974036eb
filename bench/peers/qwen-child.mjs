// qwen serve starts its child as `node $QWEN_CLI_ENTRY --acp`. This replaces that node
// process with the agent, so nothing sits between the two (needs Node 22.15 or later).
process.execve(process.env.BENCH_AGENT, [process.env.BENCH_AGENT], process.env);
