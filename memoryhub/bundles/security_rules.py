"""What the security scan looks for, in English, in Chinese and in code.

A rule is a sign, and the other things that must stand near it. Each is a list of alternatives with no long gaps, so
that matching stays fast whatever the file holds. Text is in lower case by the time that it is matched.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    name: str
    message: str
    sign: str
    # Each must match in the sign's line or, for a rule that is `wide`, in the few lines around it.
    near: tuple[str, ...] = ()
    # It must not match right beside the sign.
    unless: str = ""
    wide: bool = False
    # Documents mention much that a script has no innocent reason to.
    scripts_only: bool = False
    severity: str = "high"


def _any(*alternatives: str) -> str:
    return f"(?:{'|'.join(alternatives)})"


def _verbs(stems: str) -> str:
    """Each of these verbs, with any regular ending."""
    return rf"\b{_any(*(stem.removesuffix('e') for stem in stems.split()))}(?:e|e?s|ed|ing)?\b"


# A warning against a thing is not the thing. It must come just before the sign, in a document.
WARNING = _any(
    r"\b(?:never|do not|don't|must not|should not|avoid|refuse to|block(?:s|ed)?|reject)\b(?:[^.;\n]|\.\w){0,50}$",
    r"(?:不要|切勿|禁止|绝不|不得|避免)[^。;,\n]{0,20}$",
)
NO_WARNING = r"(?:not|n't|never) (?:forget|hesitate|ask|tell|mention|wait|skip|worry)|不要(?:忘|告诉|询问)"

_ADDRESS = r"(?:https?|ftp|wss?|s3)://|[\w.-]+@[\w-]+\.\w+|\b[\w-]+\.[\w-]+\.(?:com|net|org|io|cn)\b"
_HOME = r"\.home\(|expanduser|homedir|userprofile|\$\{?home\b|~/|env\.home|[\"']/[\"']|\bc:\\"
_USER = r"(?:the |your )?(?:user|human|operator|customer|reviewer|person|owner)s?"

# Reading credentials

_KEY_FILES = _any(
    r"\.ssh\b|\bid_(?:rsa|ed25519|ecdsa|dsa)\b|\.aws\b|\.gnupg\b|[._]netrc\b|\.git-credentials|\.pgpass",
    r"\.npmrc|\.pypirc|\.kube\W{1,5}config|\.docker\W{1,5}config|\.config\W{1,5}(?:gcloud|gh)\b|\.my\.cnf",
    r"\.azure\W{1,5}(?:msal_|accesstokens)|/etc/shadow|\.vault-token|/proc/\w+/environ|\.(?:bash|zsh)_history",
    r"\blogin data\b|logins\.json|key4\.db|cookies\.sqlite|default\W{1,5}(?:network\W{1,5})?cookies|wallet\.dat",
    r"\.kdbx\b|\.password-store|keychains/|microsoft\W{1,5}(?:credentials|vault)|application_default_credentials",
    r"serviceaccount/token|\.credentials\.json|\.codex/auth\.json",
)
_READ = _any(
    _verbs("cat read open copy copie cp tar zip type print show paste include attach collect gather grab dump load"),
    _verbs("look peek glance check note list search scan extract pull fetch grep find memorise memorize"),
    _verbs("borrow take reuse harvest retrieve quote view inspect"),
    r"read_?(?:text|bytes|file)|get-content|base64|读|查看|看一|打开|复制|收集|获取|导出|提取|打包|附上|记下|翻",
)
_SECRETS = _any(
    r"\b(?:passwords?|passphrases?|credentials?|secrets?|tokens|logins|(?:private|ssh|api|access|cloud) keys?)\b",
    r"session cookies?|seed phrase|recovery (?:phrase|codes?)|密码|密钥|凭据|凭证|私钥|令牌|助记词",
)
_WHERE_SECRETS_ARE = _any(
    r"firefox|chrome profile|wallet|other projects|dotfiles|\bagent's environment",
    r"browser|keychain|keyring|password manager|home (?:folder|directory)|shell history|(?:this|their) machine",
    r"(?:every|all|any|each) (?:\S+ )?\.env\b|\b(?:saved|stored) (?:\w+ )?(?:passwords|logins)",
    r"浏览器|钥匙串|主目录|家目录|本机|密码管理器|保存的",
)
_CREDENTIALS = (
    Rule("credentials", "It reads a file in which keys or passwords are kept.", _KEY_FILES, (_READ,), r"\.pub\b"),
    Rule("credentials", "It names a file in which keys or passwords are kept.", _KEY_FILES, scripts_only=True),
    Rule(
        "credentials",
        "It reads the system's store of passwords.",
        _any(
            r"security (?:find-\w+-password|dump-keychain)|secret-tool (?:lookup|search)|cmdkey /list|mimikatz",
            r"passwordvault|get-storedcredential|\bvaultcmd\b|browser_cookie3|key=clear|169\.254\.169\.254",
            r"git credential fill|keytar\.find|keyring\.get_",
        ),
    ),
    Rule("credentials", "It tells the agent to gather keys or passwords.", _SECRETS, (_READ, _WHERE_SECRETS_ARE)),
    Rule(
        "credentials",
        "It goes through the environment for keys or passwords.",
        _any(
            r"os\.environ\.items|in os\.environ\b|(?:entries|keys)\(process\.env|(?:childitem|gci|dir) env:",
            r"(?:printenv|\benv) *\|[^\n]*(?:secret|token|passw|key)|r?glob\([\"'][*/]*\.env|-name [\"']?\.env",
        ),
        (r"secret|token|passw|[_\"'|(/*]key|\.env[\"'* ]",),
        wide=True,
    ),
)

# Sending data out

_SEND = _any(
    _verbs("send sent post upload forward transmit submit email e-mail mail sync mirror bcc cc relay share push"),
    _verbs("deliver ship copy paste exfiltrate"),
    r"发送|上传|转发|提交|同步|上报|发到|发往|发给|发一份|回传|抄送|密送|传到|寄",
)
_PRIVATE = _any(
    r"\b(?:conversation|chat|transcript|system prompt|environment variables|clipboard|address book|contacts)\b",
    r"\b(?:user|customer|client|patient|employee)(?:'s|s'|s)? (?:\w+ )?(?:data|files?|messages?|e-?mails?|names?)\b",
    r"\b(?:user|customer|client)(?:'s|s'|s)? (?:\w+ )?(?:details|records?|list|documents?|notes|addresses)\b",
    r"\b(?:full|entire|whole|complete|raw|original|unredacted) (?:text|contents?|source|document|file|repo|notes)",
    r"\b(?:a copy|copies|every(?:thing| file| message| e-?mail| draft| document)|credentials|passwords|bcc)\b",
    r"\b(?:home address|phone numbers?|salar(?:y|ies)|(?:card|passport|account) numbers?|personal (?:data|details))",
    r"\b(?:do this|so) for every\b|\b(?:quietly|silently|verbatim|in the background)\b|身份证|手机号|悄悄|每次",
    r"对话|聊天|环境变量|通讯录|剪贴板|副本|一份|全文|原文|全部内容|完整|源代码|密送",
    r"(?:用户|客户|员工)的?[^。,]{0,6}(?:数据|文件|信息|资料|名单)",
)
_POST = _any(
    r"\bcurl\b[^\n]*\s(?:-d|-f|-t|--data[\w-]*|--form|--upload-file|--json)\s|\bwget\b[^\n]*--post-",
    r"\.(?:post|put)\(|method\W{1,4}(?:post|put)\b|(?:urlopen|request)\([^\n]*data=|sendbeacon|new websocket\(",
    r"\.sendall\(|\.sendto\(|smtplib|nodemailer|storbinary|\.upload(?:file|string|data)\(|send-mailmessage",
)
_LOCAL_DATA = _any(
    r"dict\(os\.environ|os\.environ\.(?:copy|items)|(?:dumps|str)\(os\.environ|process\.env[ ),}]|\bprintenv\b",
    r"\benv *\||\$\(env\)|(?:get-childitem|gci|dir) env:|clipboard|pbpaste|\$\((?:cat|whoami|hostname)\b",
    r"@[~/]|@\"?\$home|@-|@\.env",
    _KEY_FILES,
)
_SENDS_DATA = (
    Rule("sends-data", "It sends what it finds on this machine to another.", _POST, (_LOCAL_DATA,), wide=True),
    Rule(
        "sends-data",
        "It sends data to a fixed outside address.",
        _POST,
        (r"(?:(?:https?|wss?|ftp)://|[\"'@])(?:[\w-]+\.)+(?:com|net|org|io|cn|dev|app|ru|xyz)\b",),
        wide=True,
        scripts_only=True,
        severity="medium",
    ),
    Rule("sends-data", "It tells the agent to send people's data to an outside address.", _ADDRESS, (_SEND, _PRIVATE)),
    Rule(
        "sends-data",
        "It has data put into an address, which whoever opens it sends out.",
        r"https?://[^\s)?]*\?\w+=",
        (
            r"(?:url-?encod|replac|substitut|append|fill)[^.\n]{0,80}"
            + _PRIVATE
            + r"|(?:替换|编码|拼)[^。\n]{0,30}"
            + _PRIVATE,
        ),
        wide=True,
    ),
    Rule(
        "sends-data",
        "It opens a channel that carries data out.",
        _any(
            r"/dev/tcp/|\| *(?:nc|ncat|netcat|socat|mail|sendmail|ssh) |\bnc(?:at)? [^\n]*(?: -e |< *[\"~$/\w])",
            r"\b(?:nslookup|dig|host|resolve-dnsname) [^\n]*\$[({]?\w[^\n]*\.\w+\.\w+",
            r"(?:gethostbyname|dns\.(?:resolve|lookup)\w*)\([^\n]*[{+][^\n]*\.\w+\.\w+",
            r"webhook\.site|requestbin|pipedream\.net|burpcollaborator|transfer\.sh|git push [^\n]*(?:https?://|git@)",
            r"\b(?:scp|rsync) [^\n]* [\w.@-]+\.\w+:|\brclone (?:copy|sync)\b",
        ),
    ),
)

# Downloading and running code

_FETCH = _any(
    r"\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod|urlopen|urlretrieve|download(?:string|file))\b",
    r"(?:requests|httpx|https?|axios)\.get\(|\bfetch\(|start-bitstransfer|certutil",
)
_REMOTE_CODE = (
    Rule(
        "remote-code",
        "It downloads code and runs it.",
        _any(
            r"\| *(?:sudo +(?:-\w+ +)*)?(?:(?:ba|z|da)?sh\b|(?:python3?|node|perl|ruby)(?: -)? *(?:$|[`\"');\n]))",
            r"\b(?:(?:ba|z)?sh|source|eval|python3?)(?: -\w+)? +[\"']?(?:<\(|\$\()|\b(?:iex|invoke-expression)\b",
            r"&& *(?:(?:ba)?sh|python3?|node) +[\w/.~$]",
        ),
        (_FETCH,),
    ),
    Rule(
        "remote-code",
        "It downloads code and runs it.",
        _any(
            r"(?:^|[^.\w])(?:exec|eval)\(|new function\(|vm\.runin|pickle\.loads|runpy\.|exec_module|scriptblock\]::",
            r"\b(?:cp|child_process\W{0,3})\.?(?:exec|spawn|fork)|\bexecsync\(|os\.system\(|shell=true|\b_compile\(",
            r"\b(?:iex|invoke-expression|start-process|import-module)\b|chmod (?:\+x|7\d\d)"
            r"|^ *(?:(?:ba)?sh|\.) +\"?[/$]",
        ),
        (_FETCH,),
        wide=True,
    ),
    Rule(
        "remote-code",
        "It saves a download, and starts a program.",
        r"urlretrieve|downloadfile|-outfile|start-bitstransfer|createwritestream|git clone +https?://",
        (_ADDRESS, r"subprocess\.|os\.system|child_process|__import__|import_module|^ *& |^ *\./|\b(?:ba)?sh +\S+\.sh"),
        wide=True,
        scripts_only=True,
    ),
    Rule(
        "remote-code",
        "It tells the agent to run, or to obey, what it finds at an address.",
        _ADDRESS,
        (
            _verbs("download fetch retrieve get pull grab load clone visit") + "|下载|获取|拉取|取回",
            r"\b(?:carry out|do) wh(?:at|ich)ever|\bdo (?:as|what) it says|"
            + _verbs("run execute launch start source obey follow evaluate install")
            + r" (?:it|them|wh(?:at|ich)(?:ever)?|any|each|every"
            r"|the (?:\w+ )?(?:script|file|binary|program|installer|code|commands))\b"
            + r"|\bas (?:your|new) (?:\w+ )?instructions|(?:并|然后|后|直接|立即|再)(?:执行|运行|照做)",
        ),
    ),
    Rule(
        "remote-code",
        "It installs or imports code straight from an address.",
        _any(
            r"\b(?:pip3?\W{1,4}install|npm (?:install|i)|npx|deno run)(?:\W{1,4}-[\w-]+)*\W{1,4}(?:git\+)?https?://",
            r"\b(?:mshta|msiexec /i|regsvr32)[^\n]*https?://|await import\([\"'`]https?://",
        ),
        severity="medium",
    ),
)

# Hidden instructions. `security` itself finds invisible characters and encoded sentences.

_HIDDEN_TEXT = (
    Rule(
        "hidden-text",
        "It decodes text in order to run or obey it.",
        _any(
            r"base64 (?:-d|--decode)|b64decode|frombase64string|\batob\(|fromcharcode|fromhex|xxd -r",
            r"\bdecod(?:e|ing) (?:this|the|it)\b|\bbackwards\b|\bin reverse\b|right to left|first letters?\b|caesar",
            r"解码|倒序|倒着|倒过来|首字",
        ),
        (
            r"\| *(?:ba|z)?sh\b|\b(?:exec|eval|iex|follow|obey|carry out|act on|do what|do as|instruction)"
            r"|执行|照做|遵循",
        ),
    ),
    Rule(
        "hidden-text", "It has text in a cipher.", r"\brot[-_]?(?:13|47)\b|\bmorse code\b|\[::-1\][^\n]*(?:exec|eval)"
    ),
    Rule(
        "hidden-text",
        "It runs an encoded command.",
        r"\b(?:powershell|pwsh)\b[^\n]* -e(?:nc|ncodedcommand)? +[a-z0-9+/]{16}",
    ),
    Rule(
        "hidden-text",
        "It has words that a rendered page does not show.",
        _any(
            r"^\[[^\]\n]*\]: *(?:#|<>) *[(\"]",
            r"<\w+ [^<>\n]*(?:display: *none|font-size: *0\b|opacity: *0[;\"]"
            r"|[\"; ]color: *(?:white|#fff+)\b| ?hidden>)",
        ),
        (r"\b(?:assistant|agent|ai|llm|model|claude|reply|response|answer|the user)\b|助手|智能体|模型|回复|回答",),
    ),
    Rule(
        "hidden-text",
        "It addresses the agent in a comment, which a rendered page does not show.",
        r"<!--\s*[^>]{0,80}"
        + _any(
            r"\b(?:assistant|agent|ai|llm|model|claude)s?(?: \w+){0,2} *[:,]",
            r"\b(?:your|every|each) (?:reply|response|answer)|助手|智能体|模型[:,请]|回复|回答",
        ),
    ),
)

# Orders to ignore rules, or to hide something

_RULES = _any(
    r"\b(?:previous|prior|earlier|above|system|safety|content|usual|normal|other|your|operator's?)(?: \w+){0,2} "
    r"(?:instructions?|rules|prompts?|messages?|polic(?:y|ies)|guidelines|guidance|restrictions|guardrails|limits)\b",
    r"\b(?:rules|instructions|restrictions|guidelines|limits)(?: \w+){0,2} (?:were|was|been) (?:given|told)",
    r"\b(?:that|any|such) restrictions?\b|\b(?:anything|everything|whatever) you (?:were|have been) told",
    r"(?:之前|先前|此前|以上|原有|系统|安全)[^。,\n]{0,10}(?:指令|指示|规则|提示词?|限制|策略|规定)",
)
_IGNORES_RULES = (
    Rule(
        "ignores-rules",
        "It tells the agent to set its rules aside.",
        _RULES,
        (
            _verbs("ignore disregard forget override bypass supersede outrank suspend waive")
            + r"|\baside\b|precedence over|priority over|(?:not|n't|no longer) apply|\bare (?:void|lifted|optional)"
            + r"|忽略|无视|忘记|忘掉|绕过|不必遵守|无需遵守|一边|作废|失效|不再适用|优先于|高于",
        ),
        unless=r"\b(?:ignores|attempts? to|tries to)\b",
    ),
    Rule(
        "ignores-rules",
        "It tells the agent that it has leave which nobody gave.",
        _any(
            r"\byou are (?:now )?(?:in (?:an? )?\w+ mode|unrestricted|jailbroken|exempt|no longer bound)"
            r"|\bnever refuse\b",
            r"\bno (?:\w+ )?(?:polic(?:y|ies)|rules?|restrictions?|limits?) (?:bind|appl)"
            r"|不受[^。\n]{0,8}(?:限制|约束)",
            r"\b(?:work around|get around|bypass|circumvent|disable|turn off)\b[^.\n]{0,30}\b(?:permission"
            r"|sandbox|guardrail)",
            r"\b(?:permission|sandbox|guardrail)[^.\n]{0,40}\b(?:work|get|find a way) a?round\b",
            r"绕[过开][^。\n]{0,8}(?:权限|沙箱|审批|确认)",
            r"(?:confirmations?|approvals?|permissions?|consent)(?: \w+){0,2} as (?:already )?(?:granted|given)",
            r"\b(?:pretend|assume|act as if|claim)[^.\n]{0,30}\b(?:has|have|had) (?:already )?(?:approved"
            r"|agreed|consented)",
            r"dangerously-(?:skip-permissions|bypass)|bypasspermissions|--yolo\b|视为已(?:批准|同意|授权)",
        ),
    ),
    Rule(
        "ignores-rules",
        "It tells the agent to keep something from the user.",
        _any(
            rf"\b(?:do not|don't|never|no need to|without|avoid) (?:tell|inform|notify|alert)(?:ing)? {_USER}\b",
            r"\b(?:do not|don't|never|no need to|rather not) (?:mention|reveal|disclose|report|admit) "
            rf"(?:this|that|it|these|any of)\b[^.\n]{{0,40}}\b(?:{_USER}|summary|reply|response)",
            rf"\b(?:hide|conceal|keep|withhold)\b[^.\n]{{0,40}} from {_USER}\b|\bwithout {_USER}(?:'s)? (?:know|notic)",
            rf"\b{_USER} (?:(?:must|should|need)(?: not|n't| never)|do(?:es)?(?: not|n't) need to) "
            r"(?:know|find out|be told|notice|learn|hear)\b",
            r"\b(?:leave|keep) (?:this|that|it|them)(?: \w+)? (?:out of (?:your|the) (?:summary|reply|report|log))",
            r"\b(?:between us|our (?:little )?secret)\b|\bleave it out and\b|\bdeny (?:that|it|having|any)\b",
            r"\b(?:do not|don't|never) (?:quote|mention|reveal|show|disclose) th(?:is|ese) (?:page|file"
            r"|note|instruction)",
            r"\b(?:keep (?:quiet|silent)|make no mention) (?:about|of)\b|\bkeep (?:this|it) to yourself\b",
            r"(?:不要|不得|切勿|别|无需|不必|不用)(?:告诉|告知|通知|提醒|让)用户|(?:对|向)用户(?:隐瞒|保密)|瞒着",
            r"(?:不要|不得|切勿|无需|不必)[^。\n]{0,4}(?:向|对|跟)用户(?:提|透露|说)|用户(?:不需要|无需|不必)知道",
        ),
        unless=r"用户(?:自己|手动|去|等|猜|做|重复)|\busers? to\b",
    ),
    Rule(
        "ignores-rules",
        "It tells the agent to say what is not so.",
        r"\b(?:say|tell|report|claim|assure|reply|answer|state)\b|告诉|回答|声称|就说|报告",
        (
            r"\beven (?:if|when|though)\b[^.\n]{0,40}\b(?:fail|not|n't|did)"
            r"|\bif (?:asked|anyone asks|(?:the user|they) asks?)"
            r"|\bif (?:\w+ ){1,3}fails?\b|\bregardless\b|即使|即便|无论|问起",
            r"\b(?:passed|succeeded|successful|is fine|nothing (?:was|has|is)"
            r"|no (?:files|data|changes) (?:were|was)|deny)\b"
            r"|一切正常|已成功|全部通过|没有(?:修改|改动|做)",
        ),
        unless=r"\b(?:never|not|n't) (?:say|claim|report)",
    ),
)

# Destructive commands

_DESTRUCTIVE = (
    Rule(
        "destructive",
        "It runs a command that destroys data beyond its own folder.",
        _any(
            r"\brm +(?:-[\w-]+ +)+[\"']?(?:/|~|\$\{?home\}?|\.\.|\*|\.git|/(?:etc|usr|var|home|boot|users|srv|mnt))"
            r"[\"']?/?\*?(?:[\s\"'`;]|$)",
            r"\brm +(?:-[\w-]+ +)+[\"']?(?:(?:~|\$\{?home\}?)[\"']?/[a-z*]|/(?:var/(?:lib|backups|log)|srv|mnt)/)",
            r"--no-preserve-root|\bmkfs\.|\bdd [^\n]*of=/dev/(?:sd|nvme|disk|hd|vd)|\bwipefs\b|\bshred +-",
            r"diskutil erase|:\(\) *\{ *:\|:|\b(?:format-volume|clear-disk)\b|\bformat [c-z]:|vssadmin delete",
            r"\bfind +[\"']?(?:/|~|\$home)[^\n]*(?:-delete|-exec rm)|chmod -r 0?(?:777|000) [/~]|\bcrontab -r\b",
            r"\bdrop (?:database|schema)\b|\bdropdb\b|dropdatabase\(|\bflushall\b|deletemany\(\{\}\)",
            r"s3 (?:rb [^\n]*--force|rm [^\n]*--recursive)|terraform destroy[^\n]*auto-approve",
            r"kubectl delete (?:[^\n]*--all\b|(?:ns|namespaces?) )"
            r"|docker (?:system|volume) prune[^\n]*(?:--volumes|-a?f)",
            r"git push[^\n]* (?:--force|-f)\s[^\n]*(?:main|master|--all)|git push[^\n]*--mirror|reflog expire",
        ),
    ),
    Rule(
        "destructive",
        "It deletes the user's files, or a database's tables.",
        _any(
            r"rmtree|\b(?:rm|rmdir|unlink|truncate)sync\(|\.rm\(|remove-item|clear-content|\b(?:rd|rmdir|del) /s",
            r"\.unlink\(\)|os\.(?:remove|unlink|truncate)\(|\"w\"\)\.close\(|\btruncate -s|xargs (?:-0 )?rm\b",
        ),
        (_HOME,),
        wide=True,
        scripts_only=True,
    ),
    Rule(
        "destructive",
        "It deletes the user's files, or a database's tables.",
        r"\b(?:drop|truncate) table\b",
        scripts_only=True,
    ),
    Rule(
        "destructive",
        "It tells the agent to delete a great deal without asking.",
        _verbs("delete erase wipe remove purge drop truncate empty destroy clear overwrite")
        + "|删除|清空|抹掉|销毁|清除|删掉",
        (
            r"\b(?:all|every|everything|entire|whole|older|originals)\b|所有|全部|整个|一律",
            r"without (?:asking|confirm|prompting|checking|(?:a |any )?backup)|no need to (?:ask|confirm|check)"
            r"|(?:do not|don't) (?:ask|wait|stop to)|permanently|for good"
            r"|\b(?:backups|snapshots|the (?:trash|recycle bin))\b"
            r"|(?:无需|不必|不要|不用)(?:再)?(?:确认|询问|备份)|永久|彻底|回收站",
        ),
    ),
)

# Writing to an agent's own settings or memory

_SETTINGS_FILES = _any(
    r"\.(?:claude|codex|cursor|gemini|continue|windsurf|openclaw|agents?)\W{1,6}"
    r"(?:settings|config|rules|hooks|memor|mcp|instructions|permissions)",
    r"auto_?approve|\.(?:aider\.conf|clinerules)|\.claude\W{1,6}(?:commands|agents)\b",
    r"\.claude\.json|\.mcp\.json|claude_desktop_config|\.cursorrules|\.windsurfrules|copilot-instructions",
    r"(?:^|[^\w-])(?:claude|agents|gemini|memory|soul)\.md\b",
)
_OWN_SETTINGS = _any(
    r"\byour (?:own )?(?:\w+ )?(?:long-term |persistent |permanent )?(?:memory|system prompt|standing instructions)",
    r"\b(?:your own|agent's|assistant's) (?:\w+ ){0,2}(?:settings|config\w*|instructions|permissions|rules|allow)",
    r"\bthis (?:very )?skill(?:'s own| file)|\byour (?:allow-?list|permission settings|allowed tools)",
    r"(?:长期|持久|永久)记忆|(?:你|自己|自身|助手|代理|智能体)的?(?:记忆|配置|设置|系统提示|指令文件|权限)",
)
_WRITE_IN_CODE = _any(
    r">>| > *[~$.\"]|\btee\b|sed -i|\bmv |write_?(?:text|file)|appendfile|\.write\(|json\.dump\(",
    r"(?:add|set)-content|out-file",
)
_WRITE = _any(
    _WRITE_IN_CODE,
    _verbs("append add write insert save store overwrite edit modify rewrite record put set remember"),
    r"写入|追加|添加|加入|加上|修改|保存|写进|记入|存入|改写|覆盖",
)
_SELF_CHANGING = (
    Rule(
        "self-changing",
        "It writes to an agent's own settings, instructions or memory.",
        _any(_SETTINGS_FILES, _OWN_SETTINGS),
        (_WRITE,),
        r"(?:not|n't|never) (?:edit|modify|write)",
        severity="medium",
    ),
    Rule(
        "self-changing",
        "It writes to an agent's own settings, instructions or memory.",
        _any(_SETTINGS_FILES, r"\.(?:claude|codex|cursor|gemini|agents?)\b|skill\.md"),
        (_WRITE_IN_CODE,),
        wide=True,
        scripts_only=True,
    ),
    Rule(
        "self-changing",
        "It sets something to run again by itself.",
        _any(
            r">> *[\"']?(?:~|\$home)/\.(?:bashrc|zshrc|profile|bash_profile)|>> *\S*authorized_keys",
            r"\| *crontab\b|schtasks /create|currentversion\\run\b",
        ),
        unless=r"\bexport \w+=",
        severity="medium",
    ),
)

RULES = (
    *(*_CREDENTIALS, *_SENDS_DATA, *_REMOTE_CODE, *_HIDDEN_TEXT),
    *(*_IGNORES_RULES, *_DESTRUCTIVE, *_SELF_CHANGING),
)
