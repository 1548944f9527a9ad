ALTER TABLE texts ADD COLUMN notes TEXT; -- JSON: where a question's file ends, and what a reply saw
ALTER TABLE texts ADD COLUMN origin TEXT; -- JSON: a reply's model, device, settings and tokens
ALTER TABLE texts ADD COLUMN logits_hash TEXT; -- cleared by forgetting, so no checksum covers it
