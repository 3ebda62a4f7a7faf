from tests.cluster.hosts import hosts_on_a_switch
from tests.cluster.test_networks import start_by_hand


def test_a_worker_says_which_server_it_cannot_reach(shoal):
    with hosts_on_a_switch(3) as hosts:
        hosts[1].drop("ip saddr 10.0.0.3")
        _, (_, worker) = start_by_hand(shoal, hosts, shoal.text_job(), "--listen=0.0.0.0:0")
        worker.wait_for_output("cannot reach the server at 10.0.0.2:")
        assert "no answer for 6 s" in worker.output
        hosts[1].heal()
        shoal.run().wait_for_step(1)
