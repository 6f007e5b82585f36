# SpamAssassin's Bayes classifier alone. The argument is a folder for its store.
# A request is "score|spam|ham LENGTH", a newline and the message. Each gets one line in answer.
use strict;
use warnings;
use Mail::SpamAssassin;

my $home = shift;
# Without its list of top-level domains, it finds no links in text.
my $domains = do { local (@ARGV, $/) = '/usr/share/spamassassin/20_aux_tlds.cf'; <> };
my $filter = Mail::SpamAssassin->new({
    dont_copy_prefs  => 1,
    local_tests_only => 1,
    config_text      => <<"END",
loadplugin Mail::SpamAssassin::Plugin::Bayes
loadplugin Mail::SpamAssassin::Plugin::Check
$domains
dns_available no
lock_method flock
bayes_path $home/store
bayes_auto_expire 0
bayes_auto_learn 0
bayes_min_spam_num 1
bayes_min_ham_num 1
body RUN_BAYES eval:check_bayes('0', '1')
END
});

binmode STDIN;
STDOUT->autoflush;
while (defined(my $request = <STDIN>)) {
    my ($action, $length) = split ' ', $request;
    read(STDIN, my $text, $length) == $length or die "the message was cut short\n";
    my $message = $filter->parse($text);
    my $result = $action eq 'score' ? $filter->check($message) : $filter->learn($message, undef, $action eq 'spam' ? 1 : 0);
    my $probability = $result->{bayes_score} // '';
    $_->finish for $result, $message;
    print "$probability\n";
}
