//! How to run the well-known coding agents unattended. Each reads its prompt from stdin and prints
//! its answer.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Preset {
    Claude,
    Codex,
    Pi,
    Openclaw,
}

impl Preset {
    pub const ALL: [Preset; 4] = [Preset::Claude, Preset::Codex, Preset::Pi, Preset::Openclaw];

    pub fn program(self) -> &'static str {
        match self {
            Preset::Claude => "claude",
            Preset::Codex => "codex",
            Preset::Pi => "pi",
            Preset::Openclaw => "openclaw",
        }
    }

    /// The work directory holds a stranger's files, so no settings or extensions are loaded from
    /// it. An agent's own safeguards are lifted only inside our sandbox, where they cannot work.
    pub fn args(self, confined: bool) -> Vec<&'static str> {
        let (always, inside, outside) = match self {
            Preset::Claude => (
                "--print --no-session-persistence --setting-sources=user --strict-mcp-config \
                 --permission-mode=acceptEdits",
                "--allowedTools=Bash,WebFetch,WebSearch",
                "",
            ),
            Preset::Codex => (
                "exec --skip-git-repo-check --ephemeral",
                "--sandbox=danger-full-access",
                "--sandbox=workspace-write",
            ),
            Preset::Pi => ("--print --no-session --no-extensions", "", ""),
            Preset::Openclaw => ("agent exec --message-file - --timeout 0", "", ""),
        };
        let parts = [always, if confined { inside } else { outside }];
        parts.into_iter().flat_map(str::split_whitespace).collect()
    }

    /// The variables that it can sign in with.
    pub fn credentials(self) -> &'static [&'static str] {
        match self {
            Preset::Claude => {
                &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
            }
            Preset::Codex => &["CODEX_API_KEY"],
            Preset::Pi | Preset::Openclaw => {
                &["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"]
            }
        }
    }
}
