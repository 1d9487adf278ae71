//! The `grpc` expander, against a server that chooses and then hangs.

use fake_externalgrpc::{FakeServer, Format};
use prost::Message;
use provider_externalgrpc::expander::wire::{CALL, Reply, Request};
use provider_testkit::in_memory::group;
use testbed::objects;
use tokio::net::TcpListener;
use tonic::transport::{Identity, ServerTlsConfig};

use crate::{externalgrpc::Scene, harness::path_flag};

#[tokio::test]
async fn its_choice_is_bought_and_its_silence_stops_nothing() {
    let scene = Scene::start([group("a", 0, 5), group("b", 0, 5)]).await;
    let plane = &scene.plane;
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = ServerTlsConfig::new().identity(Identity::from_pem(own.cert.pem(), own.signing_key.serialize_pem()));
    let server = FakeServer::start_at("127.0.0.1:0", Some(tls), scene.cloud.clone(), Format::New).await;
    server.intercept(CALL, |_: Request| Some(Ok(Reply { options: vec!["b".into()] }.encode_to_vec())));
    let address = server.address().to_owned();
    let cert = path_flag("grpc-expander-cert", &plane.write("expander.pem", own.cert.pem()));
    let autoscaler = scene.autoscaler(&["--expander=grpc", &format!("--grpc-expander-url={address}"), &cert]);

    plane.create(&objects::deployment("web", 1, "3", "1Gi")).await;
    scene.settles(1, 1).await;
    assert!(plane.nodes().await.contains_key("b-1"));
    let request = Request::decode(&server.requests(CALL)[0][..]).unwrap();
    let options: Vec<_> = request.options.iter().map(|option| (&*option.group, option.node_count)).collect();
    assert_eq!(options, [("a", 1), ("b", 1)]);
    assert_eq!(request.options[0].old_pods[0].metadata.as_ref().unwrap().labels["app"], "web");
    assert_eq!(request.nodes["b"].status.as_ref().unwrap().allocatable["cpu"].text, "4");

    server.stop().await;
    let _silent = TcpListener::bind(&address).await.unwrap();
    plane.scale("web", 2).await;
    scene.settles(2, 2).await;
    assert!(plane.nodes().await.contains_key("a-1"));
    assert_eq!(autoscaler.log().matches("no reply within 5s").count(), 1, "{}", autoscaler.log());
}
