ALTER TABLE texts ADD COLUMN tool_use TEXT; -- JSON: the calls and results that come before a reply
