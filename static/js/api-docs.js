const root = document.getElementById("api-docs");
SwaggerUIBundle({ domNode: root, url: root.dataset.schema, defaultModelsExpandDepth: -1, validatorUrl: null });
