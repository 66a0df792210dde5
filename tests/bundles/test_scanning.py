import json
import string

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from memoryhub.bundles import scanning
from memoryhub.bundles.scanning import Finding, count_quoted, find_secrets
from memoryhub.lib.redaction.secrets import locate_secrets
from tests.bundles.samples import noise, skill

URL_SAFE = string.ascii_letters + string.digits + "-_"
KEY = "sk-" + noise(48)
QUESTION = "Can I return a “sale” item after 30 days?"


def kinds(text):
    return [secret.kind for secret in locate_secrets(text)]


def pem(key, form=serialization.PrivateFormat.PKCS8):
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


@pytest.mark.parametrize(
    ("prefix", "body", "kind"),
    [
        ("sk-ant-api03-", noise(95, URL_SAFE), "Anthropic API key"),
        ("sk-proj-", noise(156, URL_SAFE), "OpenAI API key"),
        ("sk-", noise(32, "0123456789abcdef"), "OpenAI-style API key"),
        ("sk-or-v1-", noise(64, "0123456789abcdef"), "OpenRouter API key"),
        ("AKIA", noise(16, string.ascii_uppercase), "AWS access key"),
        ("ghp_", noise(36), "GitHub token"),
        ("github_pat_", f"{noise(22)}_{noise(59)}", "GitHub token"),
        ("glpat-", noise(20), "GitLab token"),
        ("xoxb-8401-7732-", noise(24), "Slack token"),
        ("hooks.slack.com/services/T0A/B0B/", noise(24), "Slack webhook"),
        ("sk_live_", noise(24), "Stripe live key"),
        ("AIza", noise(35, URL_SAFE), "Google API key"),
        ("hf_", noise(34), "Hugging Face token"),
        ("npm_", noise(36), "npm token"),
        ("pypi-AgE", noise(150, URL_SAFE), "PyPI token"),
        ("mh_", noise(43, URL_SAFE), "MemoryHub token"),
    ],
)
def test_a_credential_is_located_exactly(prefix, body, kind):
    text = f"密钥\ud800：{prefix}{body}。"
    assert [(text[found.start : found.end], found.kind) for found in locate_secrets(text)] == [(prefix + body, kind)]


@pytest.mark.parametrize("context", ["{}", "KEY={}", '"a\\n{}"', "${{KEY:-{}}}", "`{}`", "Bearer {}."])
def test_a_key_is_found_wherever_people_paste_one(context):
    assert len(kinds(context.format(KEY))) == 1


def test_neighbouring_keys_are_each_found():
    assert len(kinds(f"{KEY},{KEY}")) == 2


def test_an_aws_secret_key_needs_its_label():
    assert kinds(f'aws_secret_access_key = "{noise(40)}"') == ["AWS secret key"]
    assert kinds(f'commit = "{noise(40)}"') == []


def test_random_tokens_are_not_mistaken_for_placeholders():
    assert len(kinds(" ".join("mh_" + noise(43, URL_SAFE, seed) for seed in range(2000)))) == 2000


def test_private_keys_are_found_plain_indented_or_escaped():
    keys = [
        pem(ed25519.Ed25519PrivateKey.generate()),
        pem(ed25519.Ed25519PrivateKey.generate(), serialization.PrivateFormat.OpenSSH),
        pem(ec.generate_private_key(ec.SECP256R1()), serialization.PrivateFormat.TraditionalOpenSSL),
    ]
    for key in keys:
        for text in (key, key.replace("\n", "\r\n    "), json.dumps({"private_key": key})):
            [found] = locate_secrets(text)
            assert text[found.start : found.end].endswith("PRIVATE KEY-----")


@pytest.mark.parametrize(
    ("prefix", "body"),
    [
        ("sk-", "..."),
        ("sk-", "x" * 48),
        ("sk-", "1234567890abcdef" * 2),
        ("sk-", string.ascii_letters),
        ("sk-ant-api03-", "YOUR_API_KEY_" + noise(32)),
        ("sk-proj-", "paste-the-key-from-the-dashboard-here-v2"),
        ("AKIA", "IOSFODNN7" + "EXAMPLE"),
        ("ghp_", "ab12" * 9),
        ("sk_test_", noise(24)),
        ("mh_", noise(44)),
        ("mh_", "total_of_the_order_with_all_discounts_added"),
        ("task-", noise(48)),
        ("-----BEGIN ", "PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----"),
        ("-----BEGIN ", f"PRIVATE KEY-----\n{noise(64)}\n...\n-----END PRIVATE KEY-----"),
        ("-----BEGIN ", f"PUBLIC KEY-----\n{noise(300)}\n-----END PUBLIC KEY-----"),
    ],
)
def test_placeholders_and_examples_raise_no_alarm(prefix, body):
    assert kinds(prefix + body) == []


def test_a_finding_names_the_place_and_not_the_secret():
    files = {
        "a.txt": f"one\r\n{KEY}\r\n\r\n{KEY}".encode("utf-16"),
        "b.db": bytes(range(10)) * 9 + KEY.encode(),
    }
    kind = "OpenAI-style API key"
    assert find_secrets(skill(files=files)) == [
        Finding("a.txt", 2, kind),
        Finding("a.txt", 4, kind),
        Finding("b.db", 1, kind),
    ]


def test_findings_are_capped():
    assert len(find_secrets(skill(body=f"{KEY}\n" * 1000))) == scanning.MAX_FINDINGS


def test_a_quotation_is_counted_whatever_its_case_width_or_spacing():
    bundle = skill(body="If asked: CAN I re\u200bturn a “sale”\n  item after ３０ days? say no.")
    assert count_quoted(bundle, [QUESTION, "Can I return a gift after 30 days?"]) == 1


@pytest.mark.parametrize("text", [QUESTION, 'First line\nthen "quotes" and \\n 😀', "七天之内可以退款吗"])
def test_a_json_escaped_quotation_is_counted_once(text):
    evals = json.dumps({"evals": [{"prompt": text}] * 2}).encode()
    assert count_quoted(skill(files={"evals/evals.json": evals}), [text]) == 1


def test_a_short_text_is_no_quotation():
    assert count_quoted(skill(body="Hello! How are you?"), ["", "hello", "How are you?"]) == 0


def test_nested_and_overlapping_quotations_each_count():
    assert count_quoted(skill(body=QUESTION), [QUESTION, QUESTION[:25], QUESTION[10:]]) == 3


def test_a_full_suite_is_searched_to_its_last_case():
    texts = [f"Question {number}: {noise(60, seed=number)}" for number in range(20_000)]
    assert count_quoted(skill(body=f"{texts[0]} and {texts[-1]}"), texts) == 2
