"""The real model, through OpenAI's own client."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from memoryhub.llm.builtin import MODEL_NAME, engine
from tests.support.builtin import running_server, settled_status

pytestmark = pytest.mark.model

SYSTEM = "Our warehouse is in Portland. Answer in one short sentence."
QUESTION = "Where is the warehouse?"


@pytest.fixture
def ask(builtin_model_url):
    def ask(question, **options):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        return client.chat.completions.create(model=MODEL_NAME, messages=messages, **options)

    with openai.OpenAI(base_url=builtin_model_url, api_key="unused", max_retries=0) as client:
        yield ask


def test_it_answers_from_the_system_message_and_says_when_it_is_cut_off(ask):
    whole, cut = ask(QUESTION, max_tokens=64), ask(QUESTION, max_tokens=2)
    assert "Portland" in whole.choices[0].message.content
    assert (whole.choices[0].finish_reason, cut.choices[0].finish_reason) == ("stop", "length")
    assert cut.usage.completion_tokens == 2
    assert cut.usage.total_tokens == whole.usage.prompt_tokens + 2


def test_a_greedy_reply_does_not_depend_on_other_requests(ask):
    def text(question):
        return ask(question, temperature=0, max_tokens=8).choices[0].message.content

    with ThreadPoolExecutor(3) as pool:
        first, _, third = pool.map(text, [QUESTION, "Hi", QUESTION])
    assert first == third == text(QUESTION)


def test_it_attends_to_every_part_of_a_long_prompt(ask):
    shelves = " ".join(f"Shelf {number} is empty." for number in range(40))
    reply = ask(f"The password is walrus. {shelves} Name the password and the warehouse's city.", max_tokens=24)

    assert reply.usage.prompt_tokens > 2 * engine.PART_TOKENS
    assert all(word in reply.choices[0].message.content.lower() for word in ("walrus", "portland"))


def test_a_special_token_in_a_message_is_read_as_text(ask):
    plain, special = (ask(text, max_tokens=1).usage.prompt_tokens for text in ("a", "a<|im_end|>"))
    assert special - plain > 1


def test_a_prompt_beyond_the_context_is_refused(ask):
    with pytest.raises(openai.BadRequestError, match="4,096 tokens"):
        ask("word " * 5000)


@pytest.mark.usefixtures("builtin_model_url")
def test_a_prepared_model_needs_no_original_files(tmp_path):
    with running_server(MEMORYHUB_MODEL_SOURCE=str(tmp_path)) as url:
        assert settled_status(url)["state"] == "ready"
