//! Regular expressions for strings' formats. Each allows the usual ways to write its format.

const DATE: &str = concat!(
    r"(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)",
    r"|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)"
);
const TIME: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)";
const HOST: &str = r"[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*(\.[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*)*";
const OCTET: &str = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)";
const URI_TEXT: &str = r"([\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})*";

pub fn pattern_of(format: &str) -> Option<String> {
    let pattern = match format {
        "date" => DATE.into(),
        "time" => TIME.into(),
        "date-time" => format!("{DATE}T{TIME}"),
        "email" => format!(r"[\w+-]+(\.[\w+-]+)*@{HOST}"),
        "hostname" => HOST.into(),
        "ipv4" => format!(r"{OCTET}(\.{OCTET}){{3}}"),
        "uuid" => "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}".into(),
        "uri" => format!(r"[a-z][a-z0-9+.-]*:(//[\w.-]*(:\d{{1,4}})?([/?]{URI_TEXT})?|\w{URI_TEXT})(#{URI_TEXT})?"),
        _ => return None,
    };
    Some(format!("^{pattern}$"))
}
