//! `listing post --file`.

use serde_json::json;

use super::harness::{Market, SHOUT};

#[test]
fn files_as_people_save_them_post_the_same_listings() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    let clean = "title,budget,skills\n\"Café, please\",2.50,\"coding,writing\"\nSecond,5,\n";
    let utf16: Vec<u8> =
        "\u{feff}title\tbudget\tskills\r\nCafé, please\t2.5\tcoding, writing\r\nSecond\t5.0\t\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
    let files: [&[u8]; 5] = [
        clean.as_bytes(),
        "\u{feff}Jobs for May;;\r\n\r\n Title ;BUDGET (USDC);Skills;\r\nCafé, please;$2.50;\"coding; writing\";\r\n;;;\r\nSecond;5 USDC".as_bytes(),
        "sep=|\nskills|budget|title\ncoding,writing|2.50|Café, please\n|5|Second\n\n".as_bytes(),
        &utf16,
        "{\"title\":\"Café, please\",\"budget\":2.50,\"skills\":[\"coding\",\"writing\"]}\r\n\r\n{\"Title\":\"Second\",\"budget\":\"5\",\"check\":null}".as_bytes(),
    ];
    for content in files {
        requestor.write("jobs", content);
        assert_eq!(requestor.ok("listing post --file jobs").as_array().unwrap().len(), 2);
    }
    let listings = worker.ok("board listings");
    let seen: Vec<_> = listings
        .as_array()
        .unwrap()
        .iter()
        .map(|listing| json!([listing["title"], listing["budget"], listing["skills_needed"]]))
        .collect();
    let expected =
        [json!(["Café, please", "2.50", ["coding", "writing"]]), json!(["Second", "5.00", []])];
    assert_eq!(seen, expected.iter().cycle().take(10).cloned().collect::<Vec<_>>());
}

#[test]
fn one_bad_row_posts_nothing_and_is_named() {
    let market = Market::start();
    let (requestor, worker) = market.pair(SHOUT);
    for (content, named) in [
        ("title,budget\nfine,1\nbad,abc\n", "line 3"),
        ("title,budget\nfine,1\nbad,1,000\n", "no column name"),
        ("title;budget\nfine;1\nbad;2,50\n", "ambiguous"),
        ("title,budget\nfine,1\n,2\n", "title is missing"),
        ("title,budget,chek\nfine,1,check.sh\n", "\"chek\" is not a field"),
        ("title,budget,skills\nfine,1,\nbad,1,no spaces allowed\n", "listing 2"),
        ("name,price\nfine,1\n", "no header row"),
        ("title,budget\none,1\ntwo,2\nTotal:,3\n", "spreadsheet's total"),
        ("[{\"title\":\"fine\",\"budget\":1}]", "each line must be one JSON object"),
        ("{\"title\":\"fine\",\"budget\":1}\n{\"title\":\"bad\",\"budget\":1e3}\n", "line 2"),
    ] {
        requestor.write("jobs.csv", content);
        let error = requestor.fails("listing post --file jobs.csv", "invalid_input");
        assert!(error.contains(named), "{error}");
    }
    requestor.write("jobs.csv", "taskId,title,budget\nsame,one,1\nsame,two,1\n");
    requestor.fails("listing post --file jobs.csv", "already_exists");
    assert_eq!((requestor.ok("task list"), worker.ok("board listings")), (json!([]), json!([])));
}
