//! The worker's state machine alone, for a requestor that the binary would never play.

use agent_swarm::domain::ids::Address;
use agent_swarm::domain::listing::Listing;
use agent_swarm::domain::money::Usdc;
use agent_swarm::domain::step::Context;
use agent_swarm::domain::task::Task;
use agent_swarm::domain::terms::Market;
use agent_swarm::domain::time::{Span, Time};
use agent_swarm::domain::worker::Gig;

#[test]
fn an_offer_is_watched_until_it_expires_even_if_a_shorter_one_replaced_it() {
    let address = |byte| Address(alloy::primitives::Address::repeat_byte(byte));
    let market = Market {
        chain_id: 1,
        usdc: address(1),
        escrow: address(2),
        original_escrow: address(3),
        registry: address(4),
    };
    let context = Context {
        now: Time(1000),
        me: address(5),
        market: &market,
        requestor: &Default::default(),
        worker: &Default::default(),
        standing: &|_| Default::default(),
        outlook: &|_| unreachable!("a bid is weighed before it is made"),
        caught_up: true,
        patience: Span::ZERO,
        signing: false,
        unsent: false,
        salt: 0,
    };
    let (price, bare) =
        (Usdc::cents(200), Listing::bare("job".parse().unwrap(), address(6), Usdc::cents(200)));
    let terms = bare.terms_for(context.me, price, 0, 0).unwrap();
    let mut gig = Gig::new(Listing::for_terms(bare.task_id, &terms, &market), None);
    for by_hand in [true, false] {
        gig.bid(price, by_hand, &context).unwrap();
    }
    let task = Task::Worker(gig);
    let ends: Vec<_> = task.watched_deals().iter().map(|(_, watch)| *watch.end()).collect();
    assert_eq!(ends, [context.now + Span::days(2), context.now + Span::minutes(15)]);
}
