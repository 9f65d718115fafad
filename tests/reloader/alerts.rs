//! What each sink is sent, and how a sink's failures are borne.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use lull::model::{Notice, Reason, SourceId, SourceKind, WorkloadId, WorkloadKind};
use lull::protocol::StatusSnapshot;
use lull::report::alerts::{AlertSender, Message, Sink, Target};
use lull::report::metrics::Metrics;
use serde_json::{Value, json};

const TEXT: &str = "*db* of type *SECRET* in namespace *shop* has changed, so lull is restarting \
                    *web* of type *Deployment* in namespace *shop*";

fn notice(reason: Reason, message: &str) -> Notice {
    Notice {
        workload: WorkloadId::new("shop", WorkloadKind::DEPLOYMENT, "web"),
        uid: "uid".into(),
        reason,
        message: message.into(),
        source: Some(SourceId::new("shop", SourceKind::Secret, "db")),
    }
}

fn json_of(message: &Message) -> Value {
    assert_eq!(message.content_type, "application/json");
    serde_json::from_str(&message.body).unwrap()
}

#[test]
fn each_sink_gets_reloaders_shape_with_its_six_values_in_order() {
    let alert = |sink| Message::alert(sink, None, &notice(Reason::Reloaded, ""));
    let attachment = json!({"color": "good", "author_name": "lull", "text": TEXT});
    assert_eq!(json_of(&alert(Sink::Slack)), json!({"attachments": [attachment]}));
    assert_eq!(json_of(&alert(Sink::GoogleChat)), json!({"text": TEXT}));
    assert_eq!(alert(Sink::Raw), Message { content_type: "text/plain", body: TEXT.replace('*', "") });
    assert_eq!(json_of(&Message::webhook()), json!({"webhook": "update successful"}));
}

#[test]
fn the_operators_prefix_may_hold_markup_and_the_clusters_text_may_not() {
    let prefixed = |sink| Message::alert(sink, Some("<!here> \"*eu*\""), &notice(Reason::Reloaded, ""));
    assert_eq!(json_of(&prefixed(Sink::GoogleChat))["text"], format!("<!here> \"*eu*\" : {TEXT}"));
    assert!(prefixed(Sink::Raw).body.starts_with("<!here> \"eu\" : db of type SECRET"));
    for sink in [Sink::Slack, Sink::GoogleChat] {
        let body = Message::alert(sink, None, &notice(Reason::StaleConfig, "written by <users/all>")).body;
        assert!(body.contains("StaleConfig") && body.contains("users/all") && !body.contains('<'), "{body}");
    }
}

#[test]
fn teams_gets_an_adaptive_card_in_which_only_the_prefix_is_markdown() {
    let card = |prefix, notice| {
        let message = json_of(&Message::alert(Sink::Teams, prefix, &notice));
        let [attachment] = &message["attachments"].as_array().unwrap()[..] else { panic!("{message}") };
        assert_eq!(message["type"], "message");
        assert_eq!(attachment["contentType"], "application/vnd.microsoft.card.adaptive");
        assert_eq!(attachment["content"]["type"], "AdaptiveCard");
        attachment["content"]["body"].clone()
    };
    let literal =
        |text: &str| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]});
    assert_eq!(card(None, notice(Reason::Reloaded, "")), json!([literal(&TEXT.replace('*', ""))]));
    assert_eq!(
        card(Some("**eu**"), notice(Reason::StaleConfig, "written by [a](b) & *c*")),
        json!([
            {"type": "TextBlock", "text": "**eu**", "wrap": true},
            literal("StaleConfig: web of type Deployment in namespace shop. written by [a](b) & *c*"),
        ])
    );
}

fn sender(sink: &TcpListener) -> (AlertSender, Arc<Metrics>) {
    let target = Target::new(&format!("http://{}/hook", sink.local_addr().unwrap()), None).unwrap();
    let metrics = Arc::new(Metrics::new(false));
    (AlertSender::start(target, metrics.clone()).unwrap(), metrics)
}

fn count(metrics: &Metrics, result: &str) -> u32 {
    let (text, series) =
        (metrics.render(&StatusSnapshot::default()), format!("lull_alerts_total{{result=\"{result}\"}} "));
    text.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok()).unwrap_or(0)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_passing_failure_is_tried_again_and_a_refusal_or_redirect_is_not() {
    let sink = TcpListener::bind("127.0.0.1:0").unwrap();
    let (sender, metrics) = sender(&sink);
    for body in ["a", "b", "c"] {
        sender.send(Message { content_type: "text/plain", body: body.into() });
    }
    let bodies = [503, 202, 404, 307].map(|status| {
        let (mut stream, mut body) = (BufReader::new(sink.accept().unwrap().0), [0]);
        stream.by_ref().lines().take_while(|line| !line.as_ref().unwrap().is_empty()).for_each(drop);
        stream.read_exact(&mut body).unwrap();
        let answer = format!(
            "HTTP/1.1 {status} X\r\nlocation: /other\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
        );
        stream.get_mut().write_all(answer.as_bytes()).unwrap();
        body[0]
    });
    sender.finish().await;
    assert_eq!((&bodies, count(&metrics, "sent"), count(&metrics, "failed")), (b"aabc", 1, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sink_that_never_answers_fills_the_queue_and_blocks_nobody() {
    let sink = TcpListener::bind("127.0.0.1:0").unwrap();
    let (sender, metrics) = sender(&sink);
    sender.send(Message::webhook());
    let _unanswered = sink.accept().unwrap();
    (0..1005).for_each(|_| sender.send(Message::webhook()));
    assert_eq!(count(&metrics, "dropped"), 5);
}
