//! What a pause leaves a provider to do by itself.

use std::{sync::Arc, time::Duration};

use model::Pause;
use planner::Config;
use provider::Tending;

use super::scene::Scene;

#[tokio::test(start_paused = true)]
async fn no_pause_lets_a_provider_delete_and_none_leaves_a_bought_machine_off() {
    let pauses = ["false", "removal", "true"];
    let cases = [
        (Tending::StartsMachines, [true, true, true]),
        (Tending::Tidies, [true, true, false]),
        (Tending::Deletes, [true, false, false]),
    ];
    for (tending, goes_on) in cases {
        for (pause, goes_on) in pauses.into_iter().zip(goes_on) {
            let scene = Arc::new(Scene::new().await);
            scene.cloud.set_tending(tending);
            scene.store.set_pause(Pause::from_annotation(pause));
            scene.run_controller(Config::default(), Duration::from_secs(30)).await;
            assert_eq!(scene.cloud.times_tended() > 0, goes_on, "{tending:?} with paused={pause}");
        }
    }
}
