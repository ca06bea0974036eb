// The differential test's calls about the workspace's repository.
import { execFileSync } from 'node:child_process';
import type { Probe } from './probe.ts';

const DATE = '2026-01-02T03:04:05Z';

export async function git(probe: Probe): Promise<void> {
  // With fixed dates both daemons' repositories have the same commits.
  const env = { ...probe.sandbox.env, GIT_AUTHOR_DATE: DATE, GIT_COMMITTER_DATE: DATE };
  const sh = (script: string) => execFileSync('sh', ['-ec', script], { cwd: probe.sandbox.workspace, env }).toString();
  const get = (path: string, step = path) => probe.call(`/git${step}`, `GET /workspace/git${path}`, { exact: true });
  await get('/diff', ' without a repository');
  await get('/log', ' log without a repository');
  await probe.call('worktree without a repository', 'POST /session', { body: { worktree: {} } });

  sh(`git init -q -b main; git config user.name A; git config user.email a@example.com; echo .qwen >>.gitignore
    seq 30 >edited; seq 40 60 >moved; echo 1 >gone; printf '\\0' >binary; git add -A; git commit -qm first
    echo 2 >>gone; git commit -qam second -m 'Its body.'
    sed -i '2s/.*/two/;29d' edited; git mv moved there; rm gone; printf '\\0\\1' >binary; seq 3 >new`);
  await get('?wait=1');
  for (const path of ['edited', 'new', 'gone', 'binary', 'none', '../outside', 'there&oldPath=moved'])
    await get(`/diff/file?path=${path}`);
  const commits = sh('git rev-list HEAD').trim().split('\n');
  for (const sha of [...commits, '0000000', 'x']) await get(`/log/commit?sha=${sha}`);
  for (const path of ['/diff', '/diff/file', '/log', '/log?limit=1', '/log?skip=1', '/log?range=HEAD~1..HEAD'])
    await get(path);

  sh(`git remote add origin ../nowhere; git update-ref refs/remotes/origin/main HEAD~1; git branch -qu origin/main
    git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main; git tag -am Release v1
    git checkout -qb topic; git config branch.topic.remote origin; git config branch.topic.merge refs/heads/topic
    git checkout -q main`);
  await get('/branches');

  await probe.call('worktree with a bad slug', 'POST /session', { body: { worktree: { slug: '../x' } } });
  const made = await probe.call('worktree', 'POST /session', { body: { worktree: { slug: 'task' } } });
  const [{ slug, branch, path }, isProjects] = [made.worktree, made.workspaceCwd === probe.sandbox.workspace];
  probe.note('worktree', [`names = ${slug} ${branch} ${isProjects}`, `head = ${sh(`git -C ${path} rev-parse HEAD`)}`]);
}
