% Scans from MATLAB. This example has not been run: it sends the requests that scan.sh does.
[~, text] = system("bandloom status --json");
base = string(jsondecode(text).http);
options = weboptions("MediaType", "application/json", "Timeout", 60);

job = webwrite(base + "/scan", struct("bands", "500:600:50"), options);
while ~ismember(job.state, ["complete", "aborted", "failed"])
    pause(0.2);
    job = webread(base + "/job", "scan", job.id);
end

header = webread(base + "/frame", "scan", job.id, "number", 0);
bytes = webread(base + "/frame", "scan", job.id, "number", 0, "array", 0, weboptions("ContentType", "binary"));
% The bytes are row by row, and MATLAB fills column by column.
counts = reshape(typecast(bytes, header.arrays.dtype), flip(header.arrays.shape'))';
imagesc(counts);
