-- Background responses that a provider is still working on. A row goes when its cost is recorded.
CREATE TABLE background_responses (
    request_id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    response_id TEXT NOT NULL,
    due_at BIGINT NOT NULL, -- when the provider is next asked
    streamed_until BIGINT NOT NULL, -- renewed while its own request is still receiving it
    job TEXT NOT NULL -- the JSON of synapass.control.following.jobs.Job
);
