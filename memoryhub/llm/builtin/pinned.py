"""The built-in models: which files they are, and how each is converted and run."""

import hashlib

from memoryhub.llm.builtin import ENGLISH_EMBEDDER, MODEL_NAME, MULTILINGUAL_EMBEDDER, READER, conversion
from memoryhub.llm.builtin.encoders import Encoder
from memoryhub.llm.builtin.engine import Engine
from memoryhub.llm.builtin.model_files import Model

MODELS = {
    MODEL_NAME: Model(
        f"HuggingFaceTB/{MODEL_NAME}",
        revision="a10cc1512eabd3dde888204e902eca88bddb4951",
        weights="e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
        tokenizer="9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        convert=conversion.chat_model,
        load=Engine,
    ),
    ENGLISH_EMBEDDER: Model(
        f"sentence-transformers/{ENGLISH_EMBEDDER}",
        revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        weights="53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        tokenizer="be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        convert=conversion.mean_embedder,
        load=Encoder,
    ),
    MULTILINGUAL_EMBEDDER: Model(
        f"ibm-granite/{MULTILINGUAL_EMBEDDER}",
        revision="d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
        weights="ae6f20cc5dc433041118c900b652d87532e1335dade78c37765f0b94d1161283",
        tokenizer="7fc9e475f2ac473f070052d92b0c46ec2b91d9cd672935feb6fd837a65d33f78",
        convert=conversion.first_token_embedder,
        load=Encoder,
    ),
    READER: Model(
        f"cross-encoder/{READER}",
        revision="1427fd652930e4ba29e8149678df786c240d8825",
        weights="5daeca2481a76b5976a2bdc32f0a78532b6716da4f8cd3ff59460ef8d2f359b4",
        tokenizer="62c24cdc13d4c9952d63718d6c9fa4c287974249e16b7ade6d5a85e7bbb75626",
        convert=conversion.reader,
        load=Encoder,
        form=f"onnx-{hashlib.sha256(conversion.ADAPTER.read_bytes()).hexdigest()[:7]}",
    ),
}
