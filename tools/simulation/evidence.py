"""Checks each verdict of absence against the journal's messages, as an auditor would."""

from collections import Counter, defaultdict, deque

from tools.simulation.violation import require

_SLACK = 1e-3


class Evidence:
    """It knows the standard's words, so it audits the generic profiles only."""

    def __init__(self, timeline, scenario):
        self._timeline, self._scenario = timeline, scenario
        self._sent = {}  # ClOrdID -> (time, sequence number) of its latest sending
        self._times_sent = Counter()
        self._judged = set()
        self._proofs = {}  # by attempt: the range that the venue asked for
        self._answered = set()  # our sequence numbers
        self._new_connection(logon_seq=1)

    def _new_connection(self, logon_seq):
        self._logon_seq, self._resend_requests, self._first_range = logon_seq, 0, None
        self._questions = defaultdict(deque)  # by label, or else by ClOrdID: when each was asked
        self._not_found = defaultdict(list)  # ClOrdID -> (asked, answered)
        self._status_replies = defaultdict(int)

    def heard(self, message):
        get, now = message.values.get, self._timeline.time
        if message.type == "A" and get(141) == "Y":
            self._answered, self._logon_seq = set(), 1
            self._sent = {name: (time, None) for name, (time, _) in self._sent.items()}
        if (message.type == "2" and not get(43)) or (message.type == "A" and get(789)):
            begin = int(get(7) or get(789))
            self._resend_requests += begin < self._logon_seq or message.type == "2"
            if self._resend_requests == 1:
                self._first_range = self._first_range or range(begin, self._logon_seq)
        if message.type == "j" and get(372) == "H" and self._questions[get(379)]:
            self._questions[get(379)].popleft()
        if message.type != "8":
            return
        is_missing, is_reply = get(103) == "5", get(150) == "I" or get(20) == "3"
        if self._times_sent[get(11)] == 1 and not is_missing:  # else it may answer any sending
            self._answered.add(self._sent[get(11)][1])
        if (
            is_reply
            and not (get(43) or get(97))
            and (asked := self._questions[get(790) or get(11)])
        ):
            self._status_replies[get(11)] += 1
            if is_missing:
                self._not_found[get(11)].append((asked[0], now))
            asked.popleft()

    def said(self, message):
        get, now = message.values.get, self._timeline.time
        if message.type == "A":
            self._new_connection(int(get(34)))
        elif message.type == "H":
            self._questions[get(790) or get(11)].append(now)
        elif message.type in "DFG":
            self._sent[get(11)] = (now, int(get(34)))
            self._times_sent[get(11)] += 1
            self._not_found.pop(get(11), None)

    def judge(self, order, request):
        for index, attempt in enumerate(request.attempts):
            name = (request.cl_ord_id, index)
            if attempt.proof and name not in self._proofs:
                self._proofs[name] = self._check_proof(order, attempt)
            if attempt.outcome == "absent" and name not in self._judged:
                self._judged.add(name)
                self._check_search(order, request)
                if attempt.proof and request.kind == "new":
                    void = self._answered.intersection(self._proofs[name])
                    same_epoch = self._sent[request.cl_ord_id][1] is not None
                    require(
                        not (void and same_epoch and self._is_settled()),
                        "proof is sound",
                        order.key,
                        void,
                    )

    def _is_settled(self):
        """A garbled message can be journaled as heard, and never reach the gateway's reader."""
        return "garbled" not in self._scenario.faults

    def _check_proof(self, order, attempt):
        proves = self._scenario.facts.get("sequence_proof", True)
        in_range = self._first_range and attempt.ticket[1] in self._first_range
        require(proves and in_range, "proof is sound", order.key, self._first_range)
        return self._first_range

    def _check_search(self, order, request):
        if self._scenario.rules.lookup == "none":
            quiet = self._timeline.time - self._sent[request.cl_ord_id][0]
            require(quiet >= self._scenario.settle - _SLACK, "no trace for settle", order.key)
        elif request.kind == "new":
            for link in order.chain[:8]:
                if link.cl_ord_id in self._sent:
                    require(self._missing_twice(link.cl_ord_id), "not found twice", order.key)
        else:
            unchanged = self._status_replies[request.orig_cl_ord_id] >= 2
            require(
                unchanged or self._missing_twice(request.cl_ord_id), "not found twice", order.key
            )

    def _missing_twice(self, cl_ord_id):
        answers = self._not_found[cl_ord_id]
        earliest = answers[0][1] + self._scenario.settle - _SLACK if answers else 0
        return any(asked >= earliest for asked, _ in answers[1:])
